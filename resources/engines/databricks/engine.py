"""What sets Databricks apart."""

from resources.engines.engine import Engine, Rules


class DatabricksEngine(Engine):
    rules = Rules(default_database="hive_metastore")


ENGINE = DatabricksEngine("databricks")
