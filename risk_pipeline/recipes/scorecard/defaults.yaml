selection:
  - profile
  - duplicates
models:
  card: {}
  challenger: {kind: xgboost, columns_from: leaks, quick: true}
model: card
reasons: {noun: application}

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
      joint: false
      shorten: false
  points: {base: 650, odds: 20, double: 20, higher_is: riskier}
