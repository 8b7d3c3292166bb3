{# Guests check out without an account. #}
{% macro is_guest(column_name) -%}
    ({{ column_name }} is null)
{%- endmacro %}
