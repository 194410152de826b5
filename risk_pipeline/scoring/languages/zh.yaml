# The words of reasons in Chinese. en.yaml explains the keys.
phrases:
  own: {says: "{name}为 {value}", missing: "{name}为空"}
  described: {says: "{name}：{value}", missing: "{name}：无"}
  hour: {says: "时段为 {value}", unit: hour}
  weekday: {says: "当天是{value}", unit: weekday}
  frequency: {says: "{value} 的{rows}具有该{entity}", missing: "{entity}为空", 0: "该{entity}首次出现", unit: share}
  count: {says: "该{entity}{when}有 {value} 条{rows}"}
  since: {says: "距该{entity}的上一条{row}已有 {value}", missing: "该{entity}{when}没有更早的{row}", unit: days}
  age: {says: "距该{entity}的第一条{row}已有 {value}", 0: "这是该{entity}的第一条{row}", unit: days}
  known: {says: "该{entity}{when}有 {value} 条{rows}已知结果", 0: "该{entity}{when}没有已知结果的{row}"}
  bad: {says: "该{entity}{when}有 {value} 条已知的不良{rows}", 0: "该{entity}{when}没有已知的不良{row}"}
  bad_rate: {says: "该{entity}{when}的不良率为 {value}", unit: share}
  since_bad: {says: "距该{entity}上一条已知的不良{row}已有 {value}", missing: "该{entity}{when}没有已知的不良{row}", unit: days}
  since_good: {says: "距该{entity}上一条已知的正常{row}已有 {value}", missing: "该{entity}{when}没有已知的正常{row}", unit: days}
  linked_bad_rate: {says: "该{entity}{when}关联的{of}平均不良率为 {value}", missing: "该{entity}{when}没有关联已知的{of}", unit: share}
  count_of: {says: "该{entity}{when}有 {value} 条{rows}填写了{of}"}
  sum: {says: "该{entity}{when}的{of}合计为 {value}"}
  mean: {says: "该{entity}{when}的{of}平均为 {value}"}
  deviation: {says: "该{entity}{when}的{of}波动幅度为 {value}", missing: "该{entity}{when}的{rows}太少，无法判断{of}的波动"}
  min: {says: "该{entity}{when}的{of}最低为 {value}"}
  max: {says: "该{entity}{when}的{of}最高为 {value}"}
  mean_per_mean: {says: "该{entity}{when}的平均{of}是其长期平均值的 {value} 倍"}
  max_per_mean: {says: "该{entity}{when}的最高{of}是其长期平均值的 {value} 倍"}
  distinct: {says: "该{entity}{when}有 {value} 个不同的{of}"}
  last: {says: "该{entity}上一次的{of}为 {value}", missing: "该{entity}{when}没有更早的{of}"}
  change: {says: "{of}比该{entity}的上一条{row}变化了 {value}", missing: "该{entity}{when}没有更早的{of}"}
  excess: {says: "{of}与该{entity}{when}的平均值相差 {value}", missing: "该{entity}{when}没有更早的{of}"}
  ratio: {says: "{of}是该{entity}{when}平均值的 {value} 倍", missing: "该{entity}{when}没有更早的{of}"}
no_history: "该{entity}{when}没有历史记录"
unseen: "{name}的取值在训练数据中未出现过"

usually: "{reason}；通常为 {usual}"
usually_missing: 空
usually_none: 无

nouns:
  row: [记录, 记录]
  declaration: [报关单, 报关单]
  payment: [交易, 交易]
  application: [申请, 申请]
spans:
  d: [1 天, "{count} 天"]
  h: [1 小时, "{count} 小时"]
  m: [1 分钟, "{count} 分钟"]
  s: [1 秒, "{count} 秒"]
within: "近 {span}内"
ever: 迄今
hour: "{hour}:00 至 {hour}:59"
weekdays: [星期一, 星期二, 星期三, 星期四, 星期五, 星期六, 星期日]
and: 和
