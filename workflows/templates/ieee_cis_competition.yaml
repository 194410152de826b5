# The winning method of Kaggle's IEEE-CIS competition. Put its four CSV files in data/raw/ieee_cis/ and copy this
# file to workflows/. A row's aggregates see its client's later rows, so the figures are marked as look-ahead.
# The report says how much of the score survives in production, and submission.csv learns from all six months.
recipe: fraud
published: true
table: data/raw/ieee_cis/*_transaction.csv
join:
  - {table: data/raw/ieee_cis/*_identity.csv, key: TransactionID}
id: TransactionID
time: {column: TransactionDT, seconds_since: 2017-11-30}
months: 2017-12..2018-12
label: {column: isFraud, known_after: 120d, as_of: 2019-07-01}
amount: TransactionAmt
split: {train: 2017-12-01..2018-04-10, test: 2018-04-11..2018-05-31, gap: 0d}
submission: true

derive:
  cents: TransactionAmt - floor(TransactionAmt)
  first_day: floor(TransactionDT / 86400 - D1)
  month: date_diff('month', DATE '2017-11-30', DATE '2017-11-30' + CAST(floor(TransactionDT / 86400) AS INTEGER))
  # The winners compared D1 with D15 after shifting D15 by the day, and this keeps their form.
  outsider15: CAST(coalesce(abs(D1 - (D15 - TransactionDT / 86400)) > 3, false) AS INTEGER)
  # An age less the day is a date, which stays the same for a client.
  D4_date: D4 - TransactionDT / 86400
  D10_date: D10 - TransactionDT / 86400
  D11_date: D11 - TransactionDT / 86400
  D15_date: D15 - TransactionDT / 86400
ignore: [first_day, month, D4, D10, D11, D15]

entities:
  uid: [card1, addr1, first_day]
  card: [card1]
  card_address: [card1, addr1]
  card_address_mail: [card1, addr1, P_emaildomain]

encode:
  frequency:
    [addr1, card1, card2, card3, P_emaildomain, [card1, addr1], [card1, addr1, P_emaildomain]]
  combine: [[card1, addr1], [card1, addr1, P_emaildomain]]

history:
  automatic: false
  aggregates:
    - by: [card, card_address, card_address_mail]
      of: [TransactionAmt, D9, D11_date]
      statistics: [mean, deviation]
    - {by: uid}  # its frequency
    - {by: uid, of: [TransactionAmt, D4_date, D9, D10_date, D15_date], statistics: [mean, deviation]}
    - {by: uid, of: [C1, C2, C4, C5, C6, C7, C8, C9, C10, C11, C12, C13, C14], statistics: mean}
    - {by: uid, of: [M1, M2, M3, M4, M5, M6, M7, M8, M9], statistics: mean}
    - {by: uid, of: C14, statistics: deviation}
    - by: uid
      of: [P_emaildomain, dist1, month, id_02, cents, C13, V127, V136, V307, V309, V314, V320]
      statistics: distinct

# The published lists. To find them afresh, use `thinning` and `time_consistency: {rule: published}`.
selection:
  - thinned:
      kind: columns
      among: V*
      keep: [
        V1, V3, V4, V6, V8, V11, V13, V14, V17, V20, V23, V26, V27, V30, V36, V37, V40, V41, V44, V47, V48, V54,
        V56, V59, V62, V65, V67, V68, V70, V76, V78, V80, V82, V86, V88, V89, V91, V107, V108, V111, V115, V117,
        V120, V121, V123, V124, V127, V129, V130, V136, V138, V139, V142, V147, V156, V160, V162, V165, V166,
        V169, V171, V173, V175, V176, V178, V180, V182, V185, V187, V188, V198, V203, V205, V207, V209, V210,
        V215, V218, V220, V221, V223, V224, V226, V228, V229, V234, V235, V238, V240, V250, V252, V253, V257,
        V258, V260, V261, V264, V266, V267, V271, V274, V277, V281, V283, V284, V285, V286, V289, V291, V294,
        V296, V297, V301, V303, V305, V307, V309, V310, V314, V320]
  - filled: {kind: columns, drop: [D6, D7, D8, D9, D12, D13, D14]}
  - consistent:
      kind: columns
      drop: [C3, M5, card4, id_07, id_08, id_14, "id_2[1-7]", id_30, id_32, id_33, id_34]
  - without_uid: {kind: columns, drop: [uid_*, outsider15]}

models:
  xgboost: {columns_from: consistent}
  no_history: {columns_from: without_uid, history: true}  # it keeps the aggregates by card
