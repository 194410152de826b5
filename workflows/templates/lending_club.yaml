# LendingClub's full download (151 columns), as it comes. Put the files in data/raw/lending_club/.
recipe: balanced_vote
# published: true  # the published steps and members in place of ours
table: data/raw/lending_club/*.csv*
id: id
label:
  column: loan_status  # `Current` loans are in neither list: they are scored, but not learned from
  bad: [Late (16-30 days), Late (31-120 days), Default, Charged Off]
  good: [Fully Paid, In Grace Period]
derive:
  fico: (fico_range_low + fico_range_high) / 2
  sec_app_fico: (sec_app_fico_range_low + sec_app_fico_range_high) / 2
ignore: [
  # Replaced by their midpoints
  fico_range_low, fico_range_high, sec_app_fico_range_low, sec_app_fico_range_high,
  # Keys and free text; and the month of issue, which says how long a loan has had to go bad
  member_id, url, desc, title, emp_title, issue_d,
  # Written after the loan is made: payments and recoveries,
  pymnt_plan, out_prncp, out_prncp_inv, total_pymnt, total_pymnt_inv, total_rec_prncp, total_rec_int,
  total_rec_late_fee, recoveries, collection_recovery_fee, last_pymnt_d, last_pymnt_amnt, next_pymnt_d,
  # later credit reports,
  last_credit_pull_d, last_fico_range_high, last_fico_range_low,
  # hardship plans
  hardship_flag, hardship_type, hardship_reason, hardship_status, deferral_term, hardship_amount,
  hardship_start_date, hardship_end_date, payment_plan_start_date, hardship_length, hardship_dpd,
  hardship_loan_status, orig_projected_additional_accrued_interest, hardship_payoff_balance_amount,
  hardship_last_payment_amount,
  # and settlements
  debt_settlement_flag, debt_settlement_flag_date, settlement_status, settlement_date, settlement_amount,
  settlement_percentage, settlement_term,
]
