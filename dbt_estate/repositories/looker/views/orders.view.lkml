view: orders {
  sql_table_name: analytics.fct_orders ;;

  dimension: order_id {
    primary_key: yes
    type: number
    sql: ${TABLE}.order_id ;;
  }

  # Saved looks and dashboards know the field by this name.
  dimension: user_id {
    type: number
    sql: ${TABLE}.user_id ;;
  }

  dimension_group: ordered {
    type: time
    timeframes: [date, week, month]
    sql: ${TABLE}.ordered_at ;;
  }

  measure: buyers {
    type: count_distinct
    sql: ${user_id} ;;
  }

  measure: revenue {
    type: sum
    sql: ${TABLE}.amount_paid ;;
  }
}
