# Customs risk on generated declarations, learned from a list of high-risk and low-risk firms.
recipe: supply_chain
table: {sample: declarations}
id: Declaration ID
time: Date
months: 2024-01..2024-12
label: {column: Risk, bad: high, good: low}
amount: Item Price
categories: [Office ID]
derive:
  unit_price: '"Item Price" / "Net Mass"'
entities:
  owner: [Importer ID]
  declarant: [Declarant ID]
  operator: [Courier ID]
  overseas: [Seller ID]
  commodity: [HS6 Code]
supply_chain:
  firm_list: {table: {sample: declarations, part: firm_list}, firm: Firm ID}
  firm_register:
    table: {sample: declarations, part: register}
    firm: Firm ID
    changed: Changed
    name: Name
    kind: Kind
    rating: Rating
    registered: Registered
  penalties: {table: {sample: declarations, part: penalties}, firm: Firm ID, date: Date, amount: Fine}
  dishonest: {table: {sample: declarations, part: dishonest}, firm: Firm ID, date: Listed, until: Until}
  route: [Country of Origin]
split: {test_share: 0.3}  # of the firms
models: {challenger: false}
points: {higher_is: riskier}
