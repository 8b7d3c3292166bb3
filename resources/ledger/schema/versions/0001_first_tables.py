"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "migrations",
        sa.Column("id", sa.String(80), primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("request_key", sa.Text, nullable=False, index=True),
        sa.Column("request", sa.JSON, nullable=False),
        sa.Column("state", sa.Text, nullable=False, index=True),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("plan_digest", sa.Text),
        _moment("created_at"),
    )
    op.create_table(
        "triggers",
        sa.Column("key", sa.Text, primary_key=True),
        _migration(index=True),
    )
    op.create_table(
        "events",
        sa.Column("id", sa.Integer, primary_key=True),
        _migration(index=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("detail", sa.JSON, nullable=False),
        _moment("at"),
    )
    op.create_table(
        "artifacts",
        _migration(primary_key=True),
        sa.Column("stage", sa.Text, primary_key=True),
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("inputs", sa.JSON, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "plans",
        _migration(primary_key=True),
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("body", sa.Text, nullable=False),
        _moment("at"),
    )
    op.create_table(
        "approvals",
        sa.Column("id", sa.Integer, primary_key=True),
        _migration(index=True),
        sa.Column("body", sa.JSON, nullable=False),
    )
    op.create_table(
        "outbox",
        sa.Column("id", sa.Integer, primary_key=True),
        _migration(),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("effect", sa.JSON, nullable=False),
        sa.Column("revision", sa.Text, nullable=False),
        sa.Column("in_flight", sa.Boolean, nullable=False),
        sa.Column("withdrawn", sa.Boolean, nullable=False),
        sa.Column("receipt", sa.JSON),
        sa.UniqueConstraint("migration_id", "key"),
    )
    op.create_table(
        "leases",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("token", sa.Text, nullable=False),
        sa.Column("host", sa.Text, nullable=False),
        sa.Column("pid", sa.Integer, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
    )
    op.create_table(
        "entries",
        sa.Column("namespace", sa.Text, primary_key=True),
        # Pages and prefixes rely on byte order, which PostgreSQL's locales do not keep.
        sa.Column(
            "key", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), primary_key=True
        ),
        sa.Column("value", sa.JSON, nullable=False),
    )


def _migration(*, primary_key: bool = False, index: bool = False) -> sa.Column[str]:
    return sa.Column(
        "migration_id",
        sa.String(80),
        sa.ForeignKey("migrations.id", ondelete="CASCADE"),
        nullable=False,
        primary_key=primary_key,
        index=index,
    )


def _moment(name: str) -> sa.Column[float]:
    return sa.Column(name, sa.Double, nullable=False)
