# Four credit grades from a generated card issuer's four tables, by an iterative combination of models.
recipe: iterative
table: {sample: bank}
join:
  - {table: {sample: bank, part: applications}, key: 客户号}
  - {table: {sample: bank, part: spending}, key: 客户号}
  - {table: {sample: bank, part: arrears}, key: 客户号}
id: 客户号  # customer number
label:
  column: 信用等级  # credit grade
  grades: [A-优质客户, B-良好客户, C-普通客户, D-风险客户]
  bad: [D-风险客户]
ignore: [信用总评分, 额度, 卡类别]  # total points, limit and card type: the grade under other names
models:
  iterative:  # smaller than the defaults, for a quick first run
    max_rounds: 2
    logistic: {max_columns: 10}
    clusters: {max_clusters: 4}
    bagged: {sizes: [[2, 1], [20, 5]], max_trees: 10}
    boosted: {rate: 0.4, max_trees: 30}
    network: {units: 8, penalties: [1]}
  xgboost: {rate: 0.15}
