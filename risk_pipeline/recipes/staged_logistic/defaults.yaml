models:
  staged_logistic: {}
  xgboost: {quick: true}
model: staged_logistic
published:
  models:
    staged_logistic:
      keep: all
      trials: 100
      column_share: 0.5
      good_share: 0.2
      bad_weight: 10
      trial_rows: 60000
      solver: published
