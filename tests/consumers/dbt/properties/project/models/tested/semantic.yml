semantic_models:
  - name: sales
    model: ref('measured')
    defaults: {agg_time_dimension: sold_on}
    entities:
      - name: order_id
        type: primary
      - name: user_id
        type: foreign
    dimensions:
      - {name: coupon, type: categorical}
      - name: sold_on
        expr: date '2020-01-01' + order_id
        type: time
        type_params: {time_granularity: day}
    measures:
      - name: buyers
        agg: count_distinct
        expr: case when total > 0 then user_id end

metrics:
  - name: buyers
    label: Buyers
    type: simple
    type_params: {measure: buyers}
    filter: "{{ Entity('user_id') }} > 0 and user_id < 50"

models:
  - name: days
    time_spine: {standard_granularity_column: date_day}
    columns:
      - name: date_day
        granularity: day
