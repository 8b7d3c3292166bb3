{% snapshot customers_history %}

{{
    config(
        unique_key='id',
        strategy='timestamp',
        updated_at='updated_at',
        tags=['pii'],
        meta={'owner': 'growth'}
    )
}}

select * from {{ source('storefront', 'customers') }}

{% endsnapshot %}
