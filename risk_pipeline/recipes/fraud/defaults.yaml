selection:
  - time_consistency
models:
  xgboost: {}
  no_history: {kind: xgboost, history: false, quick: true}
model: xgboost
reasons: {rows: flagged, noun: payment}

published:
  history: {whole_table: true, label_windows: []}
  selection:
    - time_consistency: {rule: published}
  models:
    xgboost: &competition
      kind: month_folds
      trees: 5000
      depth: 12
      rate: 0.02
      row_share: 0.8
      column_share: 0.4
      min_leaf_weight: 1
      min_gain: 0
      l2: 1
      patience: 200
      stop_on: auc
      tolerance: 0
      bins: 256
      max_levels: 0
    no_history: {<<: *competition, history: false}
    blend: {of: [xgboost, no_history]}
  model: blend
  validation: {schemes: [train2_skip2_test2, train4_skip1_test1]}
  client_mean: whole_table
