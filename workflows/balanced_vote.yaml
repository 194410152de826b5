# A balanced vote of XGBoost, AdaBoost and naive Bayes, on generated consumer loans.
recipe: balanced_vote
table: {sample: loans, rows: 3000}
id: id
label:
  column: loan_status  # `Current` loans are in neither list: they are scored, but not learned from
  bad: [Late (16-30 days), Late (31-120 days), Default, Charged Off]
  good: [Fully Paid, In Grace Period]
derive:
  fico: (fico_range_low + fico_range_high) / 2
ignore:
  - fico_range_low
  - fico_range_high
  - issue_d
  # Written after the loan is made:
  - total_pymnt
  - recoveries
  - last_fico_range_low
  - last_fico_range_high
models:
  vote:
    members:  # fewer trees than by default, to be quick
      xgboost: {weight: 4, settings: {trees: 80, rate: 0.08}, grid: {depth: [2, 4]}}
      adaboost: {weight: 2, settings: {trees: 60, rate: 0.1, depth: 2}}
      naive_bayes: {weight: 1}
