"""Sources and models that are files, as DuckDB's adapter has them."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dbt.adapters.factory import get_relation_class_by_name


def external_expression(source: Any, config: Any) -> str:
    """The FROM expression that reads a source, if it is a file."""
    if "external_location" not in {**source.meta, **source.config.extra}:
        return ""
    relation = get_relation_class_by_name(config.credentials.type).create_from(config, source)
    return getattr(relation, "external", None) or ""


@contextmanager
def sources_as_tables(adapter: Any) -> Iterator[None]:
    """The sandbox holds each file source as a table, so that it can be altered like one."""
    relation = adapter.Relation
    original = vars(relation).get("create_from_source")
    if original:
        relation.create_from_source = super(relation, relation).create_from
    try:
        yield
    finally:
        if original:
            relation.create_from_source = original


def keep_in_workspace(node: Any, target: Path) -> None:
    """Send an external model's file to a new folder, so that clones never share one."""
    if node.config.materialized != "external":
        return
    target.mkdir(exist_ok=True)
    folder = tempfile.mkdtemp(prefix="external-", dir=target)
    # dbt renders the location and infers the format from its last part, so that part stays.
    location = node.config.get("location") or "{{ external_location(this, config) }}"
    node.config["location"] = (
        f"{{% set wanted %}}{location}{{% endset %}}{folder}/"
        "{{ wanted.strip().rstrip('/').split('/')[-1].lstrip('.') or 'data' }}"
    )
    node.config["plugin"], node.config["glue_register"] = None, False
