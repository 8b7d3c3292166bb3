"""The tables. Changing one needs a new migration, and a new HEAD."""

from sqlalchemy import Boolean, Column, Index, Integer, MetaData, Table, Text

HEAD = "0001"

metadata = MetaData()

aspects = Table(
    "aspects",
    metadata,
    Column("urn", Text, primary_key=True),
    Column("aspect", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("sequence", Integer, nullable=False),  # its place in the change feed
    Index("aspects_by_sequence", "sequence"),
)

# Every entity with an aspect, and every dataset that one refers to.
entities = Table(
    "entities",
    metadata,
    Column("urn", Text, primary_key=True),
    Column("type", Text, nullable=False),
    Column("name_key", Text),  # a dataset's name, as `indexing.name_key` gives it
    Column("stored", Boolean, nullable=False),
    Column("removed", Boolean, nullable=False),
    Index("entities_by_type", "type", "urn"),
    Index("entities_by_name_key", "name_key"),
    sqlite_with_rowid=False,
)

# `urn` and `aspect` say which write made the row, so that the next one can replace it.
edges = Table(
    "edges",
    metadata,
    Column("urn", Text, nullable=False),
    Column("aspect", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("destination", Text, nullable=False),
    Index("edges_by_writer", "urn", "aspect"),
    Index("edges_by_source", "source", "name"),
    Index("edges_by_destination", "destination", "name"),
)

terms = Table(
    "terms",
    metadata,
    Column("urn", Text, nullable=False),
    Column("aspect", Text, nullable=False),
    Column("field", Text, nullable=False),
    Column("value", Text, nullable=False),
    Index("terms_by_writer", "urn", "aspect"),
    Index("terms_by_value", "field", "value", "urn"),
)

events = Table(
    "events",
    metadata,
    Column("urn", Text, primary_key=True),
    Column("aspect", Text, primary_key=True),
    Column("timestamp", Integer, primary_key=True),
    Column("identity", Text, primary_key=True),
    Column("value", Text, nullable=False),
)
