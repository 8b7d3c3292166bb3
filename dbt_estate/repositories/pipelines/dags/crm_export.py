"""Tells the CRM every night who has ordered. The CRM matches people on `user_id`."""

from datetime import datetime

from airflow import DAG
from airflow.providers.amazon.aws.transfers.sql_to_s3 import SqlToS3Operator

BUYERS = """
    select user_id, count(*) as orders
    from raw.orders
    where user_id is not null
    group by user_id
"""

with DAG("crm_export", start_date=datetime(2025, 1, 1), schedule="@daily", catchup=False):
    SqlToS3Operator(
        task_id="export_buyers",
        sql_conn_id="warehouse",
        query=BUYERS,
        s3_bucket="example-crm-inbox",
        s3_key="buyers/{{ ds }}.csv",
        replace=True,
    )
