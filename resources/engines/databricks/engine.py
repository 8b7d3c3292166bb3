"""What sets Databricks apart."""

from resources.engines.engine import Engine


class DatabricksEngine(Engine):
    pass


ENGINE = DatabricksEngine("databricks")
