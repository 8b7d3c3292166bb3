anchors:
- &buyer
  name: user_id
  data_tests: [not_null]
- &amount
  name: total

models:
- name: left_side
  columns:
  - *buyer
  - *amount
- name: right_side
  columns:
  - *buyer
- name: flow_side
  columns: [*amount]
