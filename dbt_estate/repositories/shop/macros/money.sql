{% macro as_money(amount) -%}
    cast({{ amount }} as numeric(12, 2))
{%- endmacro %}

{% macro from_cents(column_name) -%}
    {{ as_money(column_name ~ ' * 0.01') }}
{%- endmacro %}
