"""What sets BigQuery apart."""

from resources.engines.engine import Engine, Rules


class BigQueryEngine(Engine):
    rules = Rules(microbatch_deletes_rows=False)


ENGINE = BigQueryEngine("bigquery")
