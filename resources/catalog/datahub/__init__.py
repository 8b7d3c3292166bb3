"""A DataHub server as the catalog, through acryl-datahub."""

import os

# The SDK reads this as it is imported.
os.environ["DATAHUB_TELEMETRY_ENABLED"] = "false"
