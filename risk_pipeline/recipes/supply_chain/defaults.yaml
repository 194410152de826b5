history:
  windows: [30d, 365d]
  label_windows: [730d]
  prior: 0.2  # inspections are aimed, so they find far more than a random sample would
  smoothing: 2
models:
  card:
    kind: chain_card
    stepwise: 0.01  # of a hundred and more indicators, many would enter by chance
    max_columns: 30  # an officer reads them all
    bins: {unseen: average}  # a new code or origin is common in trade, and no sign of risk by itself
  challenger: {kind: xgboost, quick: true}
model: card
reasons: {noun: declaration}

published:
  selection:
    - profile
    - duplicates: {rows: true}
    - mostly_empty: {above: 0.3}
    - outliers: {z: 2}
    - one_class
    - fill_mean: {rounded: true}
    - low_variance: {below: 0.16}
    - chi_square
  models:
    card:
      bins: {method: tree, leaves: 8, max_bins: 4, min_share: 0.05, trend: monotone}
      min_iv: 0.1
      max_luck: 1
      max_correlation: 1
      max_inflation: false
      max_psi: false
      signs: false
      stepwise: 1
      l2: 1
      class_weight: balanced
      true_odds: false
  points: {base: 650, odds: 20, double: 20, higher_is: riskier}
