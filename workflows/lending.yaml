# A generated lender, from monthly arrears to a model document. docs/lending.md goes through it step by step.
recipe: scorecard
table: {sample: lending}
id: application_id
time: applied_on
months: 2021-01..2024-06
join:
  - table: {sample: lending, part: bureau}
    key: application_id
    as_of: reported_on
    aggregate: {balance: [sum], utilisation: [mean], missed_payments: [max]}
label:
  performance:
    table: {sample: lending, part: performance}
    key: application_id
    month: month
    days_past_due: days_past_due
    window: 12
    bad: 90
    indeterminate: 60
exclude:
  staff: channel = 'staff'
  confirmed fraud: fraud_confirmed = 1
derive:
  amount_to_income: amount / income
ignore: [status, fraud_confirmed]
protected: [age]
rejects:
  when: status = 'declined'
  method: fuzzy
  odds_factor: 1.5
models:
  card:
    bins:
      columns:
        years_employed: {edges: [2, 5, 10], reason: Whole years that branch staff can check}
master_scale:
  long_run_rate: 0.07
  grades: {A: 0.01, B: 0.02, C: 0.04, D: 0.08, E: 0.16, F: 0.32, G: 1}
decisions:
  review: {probability: 0.12}
  decline: {probability: 0.16}
document:
  title: Personal loan application scorecard
  owner: Credit risk
  purpose: Ranks applicants for unsecured personal loans, and gives each a 12-month PD.
  limits: [The data is generated.]
