from contextlib import closing

from remediation_defs.consumers.registry import TOOLS
from remediation_defs.model.consumer import Proof
from tests.support.file_cases import Case, Shop

ALERTS = """\
unowned: select id from raw.orders where «user_id|customer_id» is null
unpaid: select id from raw.orders where status = 'open'
"""


def test_a_new_tool_needs_only_a_scanner_and_one_line_of_registration(tmp_path, monkeypatch):
    monkeypatch.setitem(TOOLS, "tests.example_consumer.alerts:read_alerts", lambda r: ("alerts",))
    case = Case("alerts", {"alerts/orders.yml": ALERTS})

    with closing(Shop(tmp_path)) as shop:
        verified = shop.repair(tmp_path / "code", case)

    verdicts = {finding.consumer.name: finding.verdict for finding in verified.findings}
    assert verdicts == {"unowned": "repaired", "unpaid": "unaffected"}
    assert Proof.SAME_ROWS in verified.findings[0].proofs
    assert {patch.path: patch.after for patch in verified.patches} == case.after
