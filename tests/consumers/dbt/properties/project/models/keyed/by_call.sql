{# config(unique_key='user_id') #}
{{ config(
    materialized='incremental',
    unique_key=['order_id', "user_id"],
    indexes=[{'columns': ['user_id'], 'unique': false}],
    incremental_predicates=["DBT_INTERNAL_DEST.user_id > 0 and 'user_id' <> ''"],
    tags=['user_id'],
    post_hook="select user_id from {{ this }}",
) }}
select order_id, user_id, coupon, total from {{ source('raw', 'orders') }}
