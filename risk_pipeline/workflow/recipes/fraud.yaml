models:
  xgboost: {}
  no_history: {kind: xgboost, history: false}
model: xgboost
reasons: {rows: flagged}
