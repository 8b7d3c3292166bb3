{% test holds_for(model, expression, columns=[], column_name=none, since=none) %}
select * from {{ model }} where not ({{ expression }})
{% endtest %}
