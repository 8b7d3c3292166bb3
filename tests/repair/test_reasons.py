from remediation_defs.repair.reasons import MEANINGS, NEXT_STEPS, Reason
from tests.support.needs import CHECKOUT


def test_every_reason_is_documented_with_its_meaning_or_next_step():
    rows = (CHECKOUT / "docs" / "reasons.md").read_text().splitlines()

    for reason in Reason:
        text = (MEANINGS | NEXT_STEPS)[reason]
        assert any(row.startswith(f"| `{reason}` |") and text in row for row in rows), reason
