selection:
  - duplicates
  - mostly_empty: {above: 0.5}
  - forest_imputation
models:
  iterative: {}
  xgboost: {columns_from: leaks, quick: true}
model: iterative
reasons: {rows: flagged}
published:
  selection:
    - duplicates
    - mostly_empty: {above: 0.5}
    - forest_imputation: {keep_telling: false}
  models:
    iterative:
      caution: 0
      max_rounds: unlimited
      logistic: {count_bins: false}
      network: {units: [23, 48, 102], penalties: [0], solver: gradient, rate: 0.43, tolerance: 0.001}
