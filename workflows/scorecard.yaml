# A credit scorecard on generated home-equity loans. The card, its SQL and its PMML go to data/store/scorecard/card/.
recipe: scorecard
table: {sample: credit}
label: {column: BAD}
derive:
  loan_to_value: (LOAN + MORTDUE) / VALUE
models:
  card:
    bins:
      columns:
        CLAGE: {edges: [60, 120, 180, 240], reason: Whole years are easier to explain}
        YOJ: {trend: falling, reason: A longer time in a job must never cost points}
reasons:
  wording:
    CLAGE: Short credit history
    DEBTINC: Debt is high against income
    DELINQ: Late payments or derogatory reports
    DEROG: Late payments or derogatory reports
  names:
    CLAGE: Age of the oldest credit line
    DEBTINC: Debt against income
    DELINQ: Delinquent credit lines
    DEROG: Derogatory reports
