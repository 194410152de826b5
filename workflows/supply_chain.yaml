# Customs risk on generated declarations, learned from inspections. Then: risk-pipeline serve supply_chain
recipe: supply_chain
table: {sample: declarations}
id: Declaration ID
time: Date
months: 2024-01..2024-12
label: {column: Outcome, bad: seized, good: released, known_after: 3d}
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
  inspections: {table: {sample: declarations, part: inspections}}  # an uninspected declaration has no label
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
  inspection_plan: {capacity: 20, random_share: 0.1}  # a day
points: {higher_is: riskier}
