"""What the manual tells users to apply, so that tests apply the same."""

import json
import re
from pathlib import Path


def documented_policies() -> list[dict]:
    """DataHub's `createPolicy` inputs, for the user `remediation`."""
    page = (Path(__file__).parents[2] / "docs" / "datahub.md").read_text()
    return json.loads(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])
