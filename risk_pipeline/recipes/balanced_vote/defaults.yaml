split: {test_share: balanced}
selection:
  - duplicates
  - mostly_empty: {above: 0.95}
  - correlation: {above: 0.9, method: spearman}  # by rank, or a few shared outliers make columns look alike
  - reduct
  - forest_elimination
models:
  vote: {kind: balanced_vote}
  xgboost: {columns_from: leaks, quick: true}
model: vote

published:
  selection:
    - duplicates
    - mostly_empty: {above: 0.55}
    - outliers: {drop: columns}
    - correlation: {above: 0.9}
    - reduct: {protect_below: 0}
    - forest_elimination: {count: 15}
  models:
    vote:
      calibrate_members: false
      vote: hard
      judge_draws_on: test
      members:
        xgboost:
          settings: {depth: 10, rate: 0.01, trees: 100, row_share: 1, column_share: 1, l2: 1, min_gain: 0}
        adaboost:
          settings: {variant: discrete, depth: 20, rate: 0.05, trees: 80}
        naive_bayes:
          settings: {normal_scores: false, pool_flags: false, smoothing: 0}
