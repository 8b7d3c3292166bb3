"""Aspects, and the indexes that are derived from them."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _texts(*names: str, key: bool = False) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=False, primary_key=key) for name in names]


def upgrade() -> None:
    op.create_table(
        "aspects",
        *_texts("urn", "aspect", key=True),
        *_texts("value"),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("sequence", sa.Integer, nullable=False),
    )
    op.create_table(
        "entities",
        *_texts("urn", key=True),
        *_texts("type"),
        sa.Column("name_key", sa.Text),
        sa.Column("stored", sa.Boolean, nullable=False),
        sa.Column("removed", sa.Boolean, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table("edges", *_texts("urn", "aspect", "source", "name", "destination"))
    op.create_table("terms", *_texts("urn", "aspect", "field", "value"))
    op.create_table(
        "events",
        *_texts("urn", "aspect", key=True),
        sa.Column("timestamp", sa.Integer, primary_key=True),
        *_texts("identity", key=True),
        *_texts("value"),
    )
    op.create_index("aspects_by_sequence", "aspects", ["sequence"])
    op.create_index("entities_by_type", "entities", ["type", "urn"])
    op.create_index("entities_by_name_key", "entities", ["name_key"])
    op.create_index("edges_by_writer", "edges", ["urn", "aspect"])
    op.create_index("edges_by_source", "edges", ["source", "name"])
    op.create_index("edges_by_destination", "edges", ["destination", "name"])
    op.create_index("terms_by_writer", "terms", ["urn", "aspect"])
    op.create_index("terms_by_value", "terms", ["field", "value", "urn"])
