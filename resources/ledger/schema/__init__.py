"""Alembic revisions. A file is named `<revision>_<subject>.py`; the highest is current."""
