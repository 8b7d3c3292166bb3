"""Which decisions let which findings through the gate."""

from dataclasses import replace

import pytest

from remediation_defs.kinds.schema_change.gate.shipping import shipping_problems
from remediation_defs.model.consumer import Consumer, Decision, Finding
from tests.support.plans import delivery_of


def finding(verdict, reason, code=""):
    consumer = Consumer(id="orders", name="orders", kind="sql")
    return Finding(
        consumer=consumer, verdict=verdict, reason=reason, code_digest=code, detail="No."
    )


DIFFERS = finding("held", "differs_from_reference", "a")


@pytest.mark.parametrize(
    ("planned", "decision", "shipping", "passes"),
    [
        (finding("repaired", "edited"), None, finding("unaffected", "already_migrated"), True),
        (finding("repaired", "edited"), None, finding("repaired", "edited"), False),
        (finding("repaired", "edited"), None, DIFFERS, False),
        (finding("held", "reserved_for_owner"), "apply", finding("repaired", "edited"), False),
        (finding("held", "reserved_for_owner"), "handled", finding("repaired", "edited"), True),
        (finding("held", "dynamic_code"), "handled", finding("held", "dynamic_code"), True),
        (finding("held", "no_safe_edit"), "handled", finding("held", "build_fails", "a"), False),
        (finding("held", "no_safe_edit"), "handled", DIFFERS, False),
        (finding("held", "used_in_logic"), "handled", DIFFERS, True),
        (DIFFERS, "handled", DIFFERS, False),
        (DIFFERS, "accept", DIFFERS, True),
        (DIFFERS, "accept", finding("held", "differs_from_reference", "b"), False),
    ],
)
def test_a_decision_covers_only_what_it_was_made_for(planned, decision, shipping, passes):
    decisions = {"orders": Decision(decision)} if decision else {}
    delivery = replace(delivery_of([planned]), decisions=decisions)

    assert (shipping_problems(delivery, [shipping], {}) == ()) is passes
    assert shipping_problems(delivery, [shipping], {"orders": "It fails."}) == ("It fails.",)
