# Card fraud on generated payments. No column names the client, so the key is made from three that do together.
recipe: fraud
table: {sample: payments}
join:
  - {table: {sample: payments, part: identity}, key: TransactionID}
id: TransactionID
time: {column: TransactionDT, seconds_since: 2017-11-30}
months: 2017-12..2018-05
label: {column: isFraud, known_after: 14d}
amount: TransactionAmt
derive:
  cents: TransactionAmt - floor(TransactionAmt)
  first_day: floor(TransactionDT / 86400) - D1  # D1 counts days since the card's first use
ignore: [first_day, DeviceInfo]
entities:
  client: [card1, addr1, first_day]
  card: [card1]
  device: [DeviceInfo]
history:
  links:
    - {between: [client, device]}
split: {train: 2017-12-01..2018-03-17, test: 2018-04-01..2018-05-15}
evaluation: {daily_reviews: 10}
