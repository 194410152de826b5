# A credit scorecard on generated home-equity loans. The card and its SQL go to data/store/scorecard/card/.
recipe: scorecard
table: {sample: credit}
label: {column: BAD}
derive:
  loan_to_value: (LOAN + MORTDUE) / VALUE
models:
  card:
    bins:
      columns:
        CLAGE: {edges: [60, 120, 180, 240]}  # months: the report shows what whole years cost
        YOJ: {trend: falling}
reasons:
  wording:
    CLAGE: Short credit history
    DEBTINC: Debt is high against income, or not stated
    DELINQ: Delinquent credit lines
    DEROG: Derogatory reports
