"""Airflow DAGs, read as text: nothing of theirs is imported or run."""
