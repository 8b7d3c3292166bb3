"""An example of a new tool: YAML files in which each `name: select ...` line is an alert."""

import re

from remediation_defs.repair.files.scan import FileConsumer, RepoFiles, Scan
from remediation_defs.repair.files.statements import add_script
from remediation_defs.repair.files.traced import written_at

_ALERT = re.compile(r"^(\w+): (select .*)$", re.MULTILINE)


def read_alerts(repo: RepoFiles, scan: Scan) -> None:
    for path in repo.paths(["alerts"], ".yml"):
        for match in _ALERT.finditer(repo.texts[path]):
            consumer = FileConsumer("alert", path, match[1])
            add_script(consumer, written_at(match[2], path, match.start(2)), repo, ())
            scan.consumers.append(consumer)
