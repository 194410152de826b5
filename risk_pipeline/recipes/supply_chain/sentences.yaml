# The indicators as an officer reads them. Each text is in English and in Chinese.
#
# {value} is the indicator's value and {when} its window. {firm} is a role. {scope} says whose declarations are
# meant, as in "of these goods from this origin". `missing` is for no value, a number is for exactly that value, and
# `of_firm` is a shorter form of `says` for a role.

topics:  # in the order in which they are shown
  price:
    name: [price against the commodity's norm, 价格与该商品常规水平之比]
    says: ["The price is {value} times the norm for these goods", "价格是该商品常规水平的 {value} 倍"]
    missing: [The price cannot be compared with a norm for these goods, 价格无法与该商品的常规水平比较]
  unit_price:
    name: [unit price, 单价]
    says: ["The unit price is {value}", "单价为 {value}"]
    missing: [The declaration gives no unit price, 报关单无法算出单价]
  amount:
    name: [declared value, 申报货值]
    says: ["The declared value is {value}", "申报货值为 {value}"]
    missing: [No value is declared, 未申报货值]
  code:
    name: [risk of this code, 该编码的风险]
    says: ["The commodity code is {value}", "商品编码为 {value}"]
    missing: [No commodity code is declared, 未申报商品编码]
  bad_rate:
    name: [estimated seizure rate, 估计查获率]
    says: ["Declarations {scope} have an estimated seizure rate of {value}", "{scope}的报关单估计查获率为 {value}"]
    of_firm: ["The {firm}'s estimated seizure rate is {value}", "{firm}的估计查获率为 {value}"]
    unit: share
  bad:
    name: [seizures, 查获次数]
    says: ["{value} declarations {scope} were seized {when}", "{scope}的报关单{when}被查获 {value} 次"]
    0: ["No declaration {scope} was seized {when}", "{scope}的报关单{when}未被查获过"]
    1: ["One declaration {scope} was seized {when}", "{scope}的报关单{when}被查获 1 次"]
  known:
    name: [inspections, 查验次数]
    says: ["{value} declarations {scope} were inspected {when}", "{scope}的报关单{when}被查验 {value} 次"]
    0: ["No declaration {scope} was inspected {when}", "{scope}的报关单{when}未被查验过"]
    1: ["One declaration {scope} was inspected {when}", "{scope}的报关单{when}被查验 1 次"]
  since_bad:
    name: [days since the last seizure, 距上次查获天数]
    says: ["A declaration {scope} was last seized {value} ago", "{scope}的报关单上次被查获是在 {value}前"]
    missing: ["No declaration {scope} has been seized {when}", "{scope}的报关单{when}未被查获过"]
    unit: days
  since_good:
    name: [days since the last clean inspection, 距上次查验正常天数]
    says: ["A declaration {scope} last passed inspection {value} ago", "{scope}的报关单上次查验正常是在 {value}前"]
    missing: ["No declaration {scope} has passed inspection {when}", "{scope}的报关单{when}没有查验正常的记录"]
    unit: days
  penalties:
    name: [penalties, 处罚次数]
    says: ["The {firm} has had {value} penalties", "{firm}受过 {value} 次处罚"]
    0: ["The {firm} has had no penalty", "{firm}未受过处罚"]
    1: ["The {firm} has had one penalty", "{firm}受过 1 次处罚"]
  fines:
    name: [total fines, 罚款总额]
    says: ["The {firm} has been fined {value} in all", "{firm}累计被罚款 {value}"]
    0: ["The {firm} has not been fined", "{firm}未被罚款"]
  since_penalty:
    name: [days since the last penalty, 距上次处罚天数]
    says: ["The {firm}'s last penalty was {value} ago", "{firm}上次受处罚是在 {value}前"]
    missing: ["The {firm} has had no penalty", "{firm}未受过处罚"]
    unit: days
  rating:
    name: [rating, 信用等级]
    says: ["The {firm} is rated {value}", "{firm}的信用等级为 {value}"]
    missing: ["The register has no rating for the {firm}", "登记信息中没有{firm}的信用等级"]
  kind:
    name: [kind of firm, 企业类型]
    says: ["The {firm} is registered as {value}", "{firm}的企业类型为 {value}"]
    missing: ["The register does not say what kind of firm the {firm} is", "登记信息中没有{firm}的企业类型"]
  years_registered:
    name: [years registered, 注册年限]
    says: ["The {firm} has been registered for {value} years", "{firm}已注册 {value} 年"]
    missing: ["The register has no date for the {firm}", "登记信息中没有{firm}的注册日期"]
  names:
    name: [changes of name, 更名次数]
    says: ["The {firm} has changed its name {value} times", "{firm}更名过 {value} 次"]
    0: ["The {firm} has never changed its name", "{firm}从未更名"]
    1: ["The {firm} has changed its name once", "{firm}更名过 1 次"]
  count: &earlier
    name: [earlier declarations, 此前报关单数]
    says: ["There were {value} earlier declarations {scope} {when}", "{scope}{when}有 {value} 份此前的报关单"]
    0: ["There was no earlier declaration {scope} {when}", "{scope}{when}没有此前的报关单"]
    1: ["There was one earlier declaration {scope} {when}", "{scope}{when}有 1 份此前的报关单"]
  seen:
    <<: *earlier
    name: [how often seen before, 此前出现次数]
  sum:
    name: [total value, 总货值]
    says: ["Declarations {scope} were worth {value} in all {when}", "{scope}{when}的总货值为 {value}"]
  mean:
    name: [average value, 平均货值]
    says: ["Declarations {scope} were worth {value} on average {when}", "{scope}{when}的平均货值为 {value}"]
  deviation:
    name: [spread of values, 货值波动]
    says: ["The values of declarations {scope} varied by {value} {when}", "{scope}{when}的货值波动为 {value}"]
    missing: ["There were too few declarations {scope} {when} to compare their values", "{scope}{when}的报关单太少，无法比较货值"]
  ratio:
    name: [value against the usual, 货值与平时之比]
    says: ["The value is {value} times the average of declarations {scope}", "货值是{scope}平均货值的 {value} 倍"]
    missing: ["There is no earlier value of a declaration {scope} to compare with", "{scope}没有可比较的此前货值"]
  recent_mean:
    name: [recent values against the usual, 近期货值与平时之比]
    says: ["Values {when} of declarations {scope} are {value} times their longer average", "{scope}{when}的平均货值是长期平均值的 {value} 倍"]
  recent_max:
    name: [highest recent value against the usual, 近期最高货值与平时之比]
    says: ["The highest value {when} of a declaration {scope} is {value} times their longer average", "{scope}{when}的最高货值是长期平均值的 {value} 倍"]
  since:
    name: [days since the previous declaration, 距上次申报天数]
    says: ["The previous declaration {scope} was {value} ago", "{scope}上次申报是在 {value}前"]
    missing: ["There was no earlier declaration {scope} {when}", "{scope}{when}没有此前的报关单"]
    unit: days
  owners:
    name: [owners served, 服务货主数]
    says: ["Declarations {scope} named {value} different owners {when}", "{scope}{when}涉及 {value} 家货主"]
    1: ["Declarations {scope} named only one owner {when}", "{scope}{when}只涉及 1 家货主"]
  suppliers:
    name: [overseas suppliers, 境外供应商数]
    says: ["Declarations {scope} named {value} different overseas firms {when}", "{scope}{when}涉及 {value} 家境外企业"]
    1: ["Declarations {scope} named only one overseas firm {when}", "{scope}{when}只涉及 1 家境外企业"]
  places:
    name: [places of declaration, 申报地点数]
    says: ["Declarations {scope} were made at {value} different places {when}", "{scope}{when}在 {value} 个地点申报"]
    1: ["Declarations {scope} were made at only one place {when}", "{scope}{when}只在 1 个地点申报"]
  goods:
    name: [kinds of goods, 商品种类数]
    says: ["Declarations {scope} covered {value} kinds of goods {when}", "{scope}{when}涉及 {value} 种商品"]
    1: ["Declarations {scope} covered only one kind of goods {when}", "{scope}{when}只涉及 1 种商品"]

missing: ["No declaration {scope} can be traced", "无法查到{scope}的报关单"]  # where a topic has no text of its own
usually_never: ["; most have none", "；多数没有此类记录"]
# A code on the card, such as an origin, with the outcomes of the training declarations in its bin.
among: ["{said}, in a group where {rate} of inspections ended in a seizure; {overall} of all did", "{said}，所属分组的查获率为 {rate}；总体为 {overall}"]

subjects:
  declarant: [Declarant, 申报单位]
  owner: [Owner, 货主]
  operator: [Operator, 经营单位]
  overseas: [Overseas firm, 境外企业]
  commodity: [Commodity, 商品]
  trade: [Trade, 贸易]
  route: [Route, 路线]
  owner_overseas: [Owner with this overseas firm, 货主与该境外企业]
  owner_declarant: [Owner with this declarant, 货主与该申报单位]
  owner_commodity: [Owner with these goods, 货主与该商品]
subject_of: ["{subject}: {name}", "{subject}：{name}"]

scope:  # the parts of {scope}, one for each column of an entity's key
  first_firm: ["of this {name}", "该{name}"]
  first_goods: [of these goods, 该商品]
  goods: [for these goods, 该商品]
  origin: [from this origin, 该原产地]
  other: ["with this {name}", "该{name}"]
  between: [" ", 、]
when: ["in the last {days} days", "近 {days} 天"]
ever: [so far, 迄今]

chinese:  # what the usual columns of a declaration are called, where the user gives no name
  id: 报关单号
  origin: 原产地
  place: 申报地点
  columns:
    net mass: 净重
    net weight: 净重
    gross mass: 毛重
    gross weight: 毛重
    quantity: 数量
    heading: 品目
    chapter: 章
    country of departure: 启运国
    country of destination: 运抵国
    mode of transport: 运输方式
    tax rate: 税率
    tax type: 税种
    payment type: 付款方式
    currency: 币制
