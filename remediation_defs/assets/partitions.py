"""One partition for each migration."""

import dagster as dg

from resources.dagster_wiring import PARTITIONS

migrations = dg.DynamicPartitionsDefinition(name=PARTITIONS)
