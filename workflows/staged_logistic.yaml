# Logistic regression in stages, on generated card payments. Leave out `stages` to have some proposed.
recipe: staged_logistic
table: {sample: components, rows: 15000}
label: {column: Class}
amount: Amount
derive:
  amount_log: ln(1 + Amount)
  amount_square: Amount * Amount
  hour: Time / 3600 % 24
  v1_v2: V1 * V2
  v3_v4: V3 * V4
  v1_square: V1 * V1
stages:  # what each adds; a trial's stage 0 is a random half of the other columns
  - [amount_log, amount_square]
  - [hour]
  - [v1_v2, v3_v4, v1_square]
models:
  staged_logistic: {trials: 20}  # 25 by default
  xgboost: {rate: 0.15}  # fewer, larger steps than by default
