"""Primary storage and its change log, in memory [EntityServiceImpl.java]."""

import threading
import time
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple

from tests.support.datahub.gms.errors import IllegalArgument, Invalid
from tests.support.datahub.gms.indexes import Indexes
from tests.support.datahub.gms.patches import patched
from tests.support.datahub.gms.policies import SYSTEM
from tests.support.datahub.gms.registry import Registry, is_timeseries, split_urn, type_of
from tests.support.datahub.gms.schemas import validated
from tests.support.datahub.gms.validators import complaints, defined_only


@dataclass(frozen=True)
class Change:
    urn: str
    aspect: str
    value: dict | list
    change: str = "UPSERT"
    expected_version: str | None = None


class Stored(NamedTuple):
    value: dict
    version: int


class Logged(NamedTuple):
    urn: str
    aspect: str
    value: dict
    previous: dict | None


class Storage:
    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.lock = threading.RLock()
        self.entities: dict[str, dict[str, Stored]] = {}
        self.log: list[Logged] = []
        self.indexes = Indexes()
        self.lagging: Indexes | None = None
        self.ignored: list[str] = []

    @property
    def visible(self) -> Indexes:
        return self.lagging or self.indexes

    def read(self, urn: str, aspect: str) -> dict | None:
        stored = self.entities.get(urn, {}).get(aspect)
        return stored.value if stored else None

    def get(self, urns, aspects) -> dict[str, dict[str, Stored]]:
        """For tests: what is stored, without a request."""
        with self.lock:
            found = {
                urn: {n: stored for n, stored in self.entities.get(urn, {}).items() if n in aspects}
                for urn in urns
            }
            return deepcopy({urn: each for urn, each in found.items() if each})

    def emit(self, proposals) -> None:
        """For tests: someone else's writes, one at a time and without a request."""
        with self.lock:
            for each in proposals:
                self.registry.check_urn(each.urn)
                self.ingest([Change(each.urn, each.aspect, each.value, each.change)], SYSTEM)

    def ingest(self, changes: list[Change], actor: str) -> None:
        """One transaction: a batch with one invalid item stores nothing."""
        batch = [item for item in map(self._item, changes) if item]
        pending: dict[tuple[str, str], Stored] = {}
        writes, refusals = [], []
        for item in batch:
            old = pending.get((item.urn, item.aspect))
            old = old or self.entities.get(item.urn, {}).get(item.aspect)
            value = self._value(item, old)
            # Validators read storage, so they do not see the rest of the batch.
            problems = complaints(self.registry, item.urn, item.aspect, value, self.read)
            refusals += [_refusal(item, value, actor, "VALIDATION", each) for each in problems]
            # [ConditionalWriteValidator.java]
            actual = str(old.version if old else -1)
            if item.expected_version not in (None, actual):
                problem = f"Expected version {item.expected_version}, actual version {actual}"
                refusals.append(_refusal(item, value, actor, "PRECONDITION", problem))
            if old is None or old.value != value:
                pending[item.urn, item.aspect] = Stored(value, old.version + 1 if old else 1)
                writes.append((item.urn, item.aspect, value))
        if refusals:
            raise Invalid(f"ValidationExceptionCollection{{{'; '.join(refusals)}}}")
        for write in writes:
            self._commit(*write)
        for urn, aspect, _ in writes:
            self._pair_siblings(urn, aspect)

    def _item(self, change: Change) -> Change | None:
        try:
            self.registry.check_urn(change.urn)
        except IllegalArgument as error:
            # The server logs it, goes on with the batch and answers 200 [AspectsBatchImpl.java].
            self.ignored.append(f"proposal for {change.urn}: {error}")
            return None
        kind = self.registry.entity(type_of(change.urn))
        if change.aspect not in self.registry.aspects[kind]:
            # [ValidationApiUtils.java]
            raise Invalid(f"Unknown aspect {change.aspect} for entity {kind}")
        if change.change == "PATCH" and isinstance(change.value, dict):
            # A keyed patch loses its headers [ChangeItemImpl.fromPatch].
            return replace(change, expected_version=None)
        return change

    def _value(self, item: Change, old: Stored | None) -> dict:
        value = item.value
        if item.change == "PATCH":
            value = patched(item.aspect, old.value if old else None, value, self.registry.version)
        value = validated(self.registry, item.aspect, value, self.ignored)
        if item.aspect == "structuredProperties":
            return defined_only(self.registry, value, self.read)
        return value

    def _commit(self, urn: str, aspect: str, value: dict) -> None:
        key = self.registry.keys[self.registry.entity(type_of(urn))]
        if aspect != key and urn not in self.entities:
            self._commit(urn, key, self.registry.key(urn))  # [DefaultAspectsUtil.java]
        self.indexes.update(urn, aspect, value)
        if not is_timeseries(aspect):
            old = self.entities.setdefault(urn, {}).get(aspect)
            self.entities[urn][aspect] = Stored(value, old.version + 1 if old else 1)
            self.log.append(Logged(urn, aspect, value, old.value if old else None))

    def _pair_siblings(self, urn: str, aspect: str) -> None:
        """[SiblingAssociationHook.java]"""
        if type_of(urn) != "dataset" or aspect not in ("upstreamLineage", "subTypes"):
            return
        lineage = self.read(urn, "upstreamLineage") or {"upstreams": []}
        upstreams = [each["dataset"] for each in lineage["upstreams"]]
        in_dbt = [each for each in upstreams if _is_dbt(each)]
        subtypes = (self.read(urn, "subTypes") or {}).get("typeNames", ())
        if not _is_dbt(urn) and aspect == "upstreamLineage" and len(in_dbt) == 1:
            node, table = in_dbt[0], urn
        elif _is_dbt(urn) and {"source", "Source"} & {*subtypes} and len(upstreams) == 1:
            node, table = urn, upstreams[0]
        else:
            return
        if not (_is_dbt(table) or self.read(node, "siblings") or self.read(table, "siblings")):
            self._commit(node, "siblings", {"siblings": [table], "primary": True})
            self._commit(table, "siblings", {"siblings": [node], "primary": False})


def _is_dbt(dataset: str) -> bool:
    return split_urn(dataset)[1][0] == "urn:li:dataPlatform:dbt"


def _refusal(item: Change, value: dict, actor: str, kind: str, problem: str) -> str:
    """The whole item is printed before the reason.

    [ValidationExceptionCollection.java, AspectValidationException.java, ChangeItemImpl.java]
    """
    now = int(time.time() * 1000)
    stamp = {"actor": actor, "time": now}
    system = {
        "lastObserved": now,
        "runId": "no-run-id-provided",
        "lastRunId": "no-run-id-provided",
        "schemaVersion": 1,
        "aspectModified": stamp,
    }
    printed = (
        f"ChangeItemImpl{{changeType=UPSERT, auditStamp={_java(stamp)}, "
        f"systemMetadata={_java(system)}, recordTemplate={_java(value)}, "
        f"aspectName='{item.aspect}', urn={item.urn}}}"
    )
    return (
        f"EntityAspect:({item.urn},{item.aspect}) Exceptions: [AspectValidationException("
        f"item={printed}, changeType=UPSERT, entityUrn={item.urn}, aspectName={item.aspect}, "
        f"subType={kind}, msg={problem})]"
    )


def _java(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}={_java(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_java, value)) + "]"
    return str(value).lower() if isinstance(value, bool) else str(value)
