# Generated payments whose labels come as teams get them: a table of chargebacks, each with the time it was reported.
# `risk-pipeline run fraud_chargebacks --only label_delay_cost` shows what slower labels would cost.
recipe: fraud
table: {sample: payments, rows: 10000}
id: TransactionID
time: {column: TransactionDT, seconds_since: 2017-11-30}
months: 2017-12..2018-05
label:
  reports: {table: {sample: payments, part: chargebacks, rows: 10000}, time: reported, absent: good}
  known_after: 30d
amount: TransactionAmt
derive:
  first_day: floor(TransactionDT / 86400) - D1
ignore: [first_day, isFraud]
entities:
  client: [card1, addr1, first_day]
evaluation: {daily_reviews: 5}
