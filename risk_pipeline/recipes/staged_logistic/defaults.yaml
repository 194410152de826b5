models:
  staged_logistic: {}
  xgboost: {}
model: staged_logistic
published:
  models:
    staged_logistic:
      keep: all
      trials: 100
      column_share: 0.5
      good_share: 0.2
      bad_weight: 10
      solver: published
