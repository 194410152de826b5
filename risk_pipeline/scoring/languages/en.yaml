# The words of reasons in English. Another language is a file beside this one, with the same keys.
#
# {value} is the row's value and {usual} that of most good training rows. {name} and {of} are columns, {entity} is an
# entity, {row} and {rows} are what the workflow calls its rows, and {when} is a feature's window.

# A sentence for each statistic of a history feature, and for other columns. `says` is the usual form, `missing` is
# for a missing value, and a number is for exactly that value. `unit` is how the value is written.
phrases:
  own: {says: "{name} is {value}", missing: "{name} is missing"}
  described: {says: "{name}: {value}", missing: "{name}: none"}
  hour: {says: "the time of day is {value}", unit: hour}
  weekday: {says: "the day is a {value}", unit: weekday}
  frequency: {says: "{value} of {rows} have this {entity}", missing: "{entity} is missing", 0: "this {entity} is new", unit: share}
  count: {says: "{value} {rows} of the {entity} {when}", 1: "1 {row} of the {entity} {when}"}
  since: {says: "{value} since the {entity}'s previous {row}", missing: "no earlier {row} of the {entity} {when}", unit: days}
  age: {says: "{value} since the {entity}'s first {row}", 0: "the {entity}'s first {row}", unit: days}
  known:
    says: "{value} {rows} of the {entity} with a known outcome {when}"
    0: "no {row} of the {entity} with a known outcome {when}"
    1: "1 {row} of the {entity} with a known outcome {when}"
  bad:
    says: "{value} known bad {rows} of the {entity} {when}"
    0: "no known bad {row} of the {entity} {when}"
    1: "1 known bad {row} of the {entity} {when}"
  bad_rate: {says: "the {entity}'s bad rate {when} is {value}", unit: share}
  since_bad:
    says: "{value} since the {entity}'s last known bad {row}"
    missing: "no known bad {row} of the {entity} {when}"
    unit: days
  since_good:
    says: "{value} since the {entity}'s last known good {row}"
    missing: "no known good {row} of the {entity} {when}"
    unit: days
  linked_bad_rate: {says: "the bad rate of each {of} that the {entity} met {when} averages {value}", missing: "the {entity} met no known {of} {when}", unit: share}
  count_of: {says: "{value} {rows} of the {entity} {when} have {of}", 1: "1 {row} of the {entity} {when} has {of}"}
  sum: {says: "the {entity}'s total {of} {when} is {value}"}
  mean: {says: "the {entity}'s mean {of} {when} is {value}"}
  deviation: {says: "the {entity}'s {of} varies by {value} {when}", missing: "too few {rows} of the {entity} {when} to show how {of} varies"}
  min: {says: "the {entity}'s lowest {of} {when} is {value}"}
  max: {says: "the {entity}'s highest {of} {when} is {value}"}
  mean_per_mean: {says: "the {entity}'s mean {of} {when} is {value} times its longer average"}
  max_per_mean: {says: "the {entity}'s highest {of} {when} is {value} times its longer average"}
  distinct: {says: "{value} different values of {of} for the {entity} {when}", 1: "1 value of {of} for the {entity} {when}"}
  last: {says: "the {entity}'s previous {of} was {value}", missing: "no earlier {of} of the {entity} {when}"}
  change: {says: "{of} changed by {value} since the {entity}'s previous {row}", missing: "no earlier {of} of the {entity} {when}"}
  excess: {says: "{of} differs by {value} from the {entity}'s average {when}", missing: "no earlier {of} of the {entity} {when}"}
  ratio: {says: "{of} is {value} times the {entity}'s average {when}", missing: "no earlier {of} of the {entity} {when}"}
no_history: "no history of the {entity} {when}"  # for a missing value, where a phrase has no `missing`
unseen: "{name} has a value that training did not see"

usually: "{reason}; usually {usual}"
usually_missing: missing
usually_none: none

# Each word is given for one, then for any other number.
nouns: {}  # only where the plural does not simply add an s
spans:
  d: [a day, "{count} days"]
  h: [an hour, "{count} hours"]
  m: [a minute, "{count} minutes"]
  s: [a second, "{count} seconds"]
within: "in {span}"
ever: so far
hour: "{hour}:00 to {hour}:59"
weekdays: [Monday, Tuesday, Wednesday, Thursday, Friday, Saturday, Sunday]
and: " and "
