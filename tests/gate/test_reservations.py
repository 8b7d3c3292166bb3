import pytest
from pydantic import ValidationError

from remediation_defs.delivery.owners import RESERVED, TIED, ensure_may_decide, with_ties
from remediation_defs.kinds.schema_change.reservations import reserve
from remediation_defs.model.consumer import Consumer, Decision, Finding
from remediation_defs.model.errors import BadInput, Refused
from remediation_defs.model.patch import FilePatch, Splice
from remediation_defs.model.settings import Settings
from remediation_defs.model.settings.approvals import ApprovalSettings
from remediation_defs.model.stages import Verification
from tests.support.github.chain import FILES, GROWTH, OWNED, chain

IDENTITY = ["urn:li:tag:identity"]
RENAMES = {"user_id": "buyer_id"}


def finding(name, *reads, verdict="repaired", reason="edited", outputs=None, **facts):
    facts = {"kind": "model", "repository": "shop", "path": f"models/{name}.sql", **facts}
    consumer = Consumer(id=name, name=name, upstreams=reads, **facts)
    return Finding(
        consumer=consumer, verdict=verdict, reason=reason, proofs=["builds"], outputs=outputs or {}
    )


def patch(path, *users):
    splices = [Splice(start=0, end=1, text="y", consumers=[name]) for name in users]
    return FilePatch(repository="shop", path=path, before="x", splices=splices)


def reserved(findings, patches=(), **rule):
    return reserve(
        Settings(approvals={"reserved": [rule or {"tag": "identity"}]}), findings, patches
    )


def held(*arguments, **rule):
    return {f.consumer.id: f.reason for f in reserved(*arguments, **rule) if f.verdict == "held"}


@pytest.mark.parametrize(
    ("rule", "matches"),
    [
        ({"tag": "Identity"}, True),
        ({"tag": "urn:li:tag:dbt:identity"}, True),
        ({"tag": "ident"}, False),
        ({"term": "Customer.Id"}, True),
        ({"term": "growth"}, False),
        ({"domain": "growth"}, True),
        ({"path": "models"}, True),
        ({"path": "./models/"}, True),
        ({"path": "model"}, False),
        ({"path": "shop:models/**/exp*.sql"}, True),
        ({"path": "shop:"}, True),
        ({"path": "jobs:models"}, False),
        ({"path": "macros/identity.sql"}, True),
    ],
)
def test_policy_picks_by_tag_term_domain_or_a_path_that_the_patch_touches(rule, matches):
    labels = ["urn:li:tag:dbt:identity", "urn:li:glossaryTerm:Customer.Id", "urn:li:domain:growth"]
    findings, patches = [finding("export", labels=labels)], [patch("macros/identity.sql", "export")]
    assert held(findings, patches, **rule) == ({"export": RESERVED} if matches else {})


def test_a_reserved_repair_keeps_its_proofs_and_blocks_no_independent_one():
    findings = [
        finding("source", kind="source", outputs=RENAMES),
        finding("export", "source", labels=IDENTITY),
        finding("orders", "source"),
        finding("reader", "export", verdict="unaffected", labels=IDENTITY),
    ]
    assert held(findings) == {"export": RESERVED}
    assert reserved(findings)[1].proofs == ("builds",)


def test_a_propagated_name_waits_on_both_sides_and_through_a_select_star():
    findings = [
        finding("staged", outputs=RENAMES),
        finding("star", "staged", verdict="unaffected", outputs=RENAMES),
        finding("export", "star", labels=IDENTITY, outputs=RENAMES),
        finding("sibling", "staged"),
        finding("below", "export"),
        finding("beyond", "below"),
    ]
    assert held(findings) == {"export": RESERVED, "staged": TIED, "sibling": TIED, "below": TIED}


def test_a_producer_in_the_repository_is_not_changed_ahead_of_a_reserved_reader():
    findings = [
        finding("seed", kind="seed", outputs=RENAMES),
        finding("export", "seed", labels=IDENTITY),
    ]
    assert held(findings) == {"export": RESERVED, "seed": TIED}


def test_a_shared_edit_is_released_only_by_all_of_its_owners():
    findings = [finding("a", labels=IDENTITY), finding("b", labels=IDENTITY), finding("c")]
    patches = [patch("macros/key.sql", "a", "b", "c")]
    plan = Verification(findings=reserved(findings, patches), patches=patches)
    assert with_ties(plan, {"a": Decision.APPLY}) == {}
    assert with_ties(plan, {"a": Decision.APPLY, "b": Decision.HANDLED}) == {"b": "handled"}
    both = dict.fromkeys("ab", Decision.APPLY)
    assert with_ties(plan, both) == dict.fromkeys("abc", "apply")


def test_one_decision_releases_a_propagated_name_in_every_repository(tmp_path):
    with chain(tmp_path, where="local", approvals=OWNED) as world:
        verify = world.kind.verify

        def propagating(*stages):
            plan = verify(*stages)
            passed = {"outputs": RENAMES}
            findings = [
                f.model_copy(update=passed if f.consumer.id in ("orders", "revenue") else {})
                for f in plan.findings
            ]
            findings = [
                f.model_copy(update={"verdict": type(f.verdict).REPAIRED} if f.next_step else {})
                for f in findings
            ]
            findings = reserve(world.services.settings, findings, plan.patches)
            return plan.model_copy(update={"findings": findings})

        world.kind.verify = propagating
        plan = world.plan()
        assert world.approve(plan).receipts == ()
        assert "orders waits for `apply` on export." in world.settle(plan).waiting
        with pytest.raises(BadInput, match="right only together with that of export"):
            world.approve(plan, "growth-lead", orders="apply")
        receipts = world.approve(plan, "growth-lead", export="apply").receipts
        assert list(dict.fromkeys(r.data["repository"] for r in receipts)) == list(FILES)


MAPPED = {"identities": {"Growth-Lead": [GROWTH]}, "unowned": ["platform"]}


@pytest.mark.parametrize(
    ("settings", "reason", "owners", "approver", "allowed"),
    [
        ({}, "no_safe_edit", [GROWTH], "anyone", True),
        ({}, "no_safe_edit", [], "anyone", True),
        ({}, RESERVED, [GROWTH], "anyone", False),
        ({}, RESERVED, [GROWTH], "growth", True),
        ({}, RESERVED, [], "anyone", False),
        (MAPPED, "no_safe_edit", [GROWTH], "growth-lead", True),
        (MAPPED, "no_safe_edit", [GROWTH], "growth", False),
        (MAPPED, "no_safe_edit", [GROWTH], "platform", False),
        (MAPPED, "no_safe_edit", [], "growth-lead", False),
        (MAPPED, RESERVED, [], "platform", True),
        ({"unowned": ["platform"]}, "no_safe_edit", [], "anyone", False),
    ],
)
def test_who_may_decide(settings, reason, owners, approver, allowed):
    subject = finding("export", verdict="held", reason=reason, owners=owners)
    try:
        ensure_may_decide(ApprovalSettings(**settings), approver, subject)
    except Refused as error:
        assert not allowed and error.code == "not_the_owner"
    else:
        assert allowed


@pytest.mark.parametrize(
    "settings",
    [
        {"reserved": [{}]},
        {"reserved": [{"tag": "a", "path": "b"}]},
        {"identities": {"lead": ["growth"]}},
        {"approvers": ["lead"], "unowned": ["platform"]},
    ],
)
def test_a_policy_that_could_not_work_is_refused(settings):
    with pytest.raises(ValidationError):
        ApprovalSettings(**settings)
