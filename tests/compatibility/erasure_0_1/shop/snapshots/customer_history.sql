{% snapshot customer_history %}
{{ config(unique_key='id', strategy='check', check_cols=['email']) }}
select id, email from {{ source('raw', 'customers') }}
{% endsnapshot %}
