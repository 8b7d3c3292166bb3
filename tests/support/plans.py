"""Plans built by hand, for reports."""

from datetime import UTC, datetime

from remediation_defs.model.consumer import Consumer, Finding
from remediation_defs.model.effect import Effect
from remediation_defs.model.migration import Migration, Request
from remediation_defs.model.patch import FilePatch, Splice
from remediation_defs.model.plan import Delivery, Plan
from remediation_defs.model.stages import Impact, Step, Verification


def finding(name, verdict="repaired", reads=(), text="Its rows are the same."):
    consumer = Consumer(
        id=name, name=name, kind="model", upstreams=reads, owners=[text[:30]], path=f"{name}.sql"
    )
    proofs = ["equivalent", "builds", "same_rows"] if verdict == "repaired" else []
    words = {"reason": "edited", "detail": text, "next_step": text}
    return Finding(consumer=consumer, verdict=verdict, proofs=proofs, **words)


def delivery_of(findings, text="Rename user_id", approvals=(), receipts=()):
    """`text` goes wherever a user's words can."""
    repaired = [f.consumer.id for f in findings if f.verdict == "repaired"]
    patches = [
        FilePatch(
            repository="shop",
            path=f"{name}.sql",
            before=f"select user_id\n-- {text}\n",
            splices=[Splice(start=7, end=14, text="buyer_id", consumers=[name])],
        )
        for name in repaired
    ]
    step = Step(name="migrate", description=text, sql=[text], consumers=repaired, notes=[text])
    request = Request(kind="schema_change", slug="rename", title=text, body={})
    plan = Plan(
        migration_id="rename-1",
        request=request,
        impact=Impact(blind_spots=[text], notes=[text]),
        verification=Verification(findings=findings, patches=patches, steps=[step]),
        effects=[Effect(kind="note", target=text, summary=text)],
        digest="d" * 64,
    )
    migration = Migration(
        id=plan.migration_id,
        request=request,
        state="NEEDS_APPROVAL",
        version=2,
        plan_digest=plan.digest,
        created_at=datetime.now(UTC),
    )
    return Delivery(migration, plan, tuple(approvals), {}, tuple(receipts))


def crowd(count=200):
    """Consumers in a tree, of which one in 25 is held and a third are unaffected."""
    return [
        finding(
            f"model_{n}",
            "held" if n % 25 == 24 else "unaffected" if n % 3 == 2 else "repaired",
            reads=[f"model_{(n - 3) // 4}"] if n > 2 else [],
        )
        for n in range(count)
    ]
