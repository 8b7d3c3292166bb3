"""When two URNs stand for one table."""

from collections.abc import Iterable

from remediation_defs.impact.facts import Facts
from resources.catalog.urns import DBT, DatasetKey, dataset_key, dataset_urn

# What these hold are readers of a table, even under the table's own name.
_READERS = frozenset(
    ("hex", "looker", "metabase", "mode", "powerbi", "preset", "qlik-sense", "redash", "sigma")
) | {"superset", "tableau"}


def siblings_of(facts: Facts) -> set[str]:
    """The other URNs of its table, whether the catalog pairs them or only lineage links them."""
    paired = {other for other in facts.siblings if _plausible_siblings(facts.urn, other)}
    return paired | {other for other in facts.upstreams if _evident_siblings(facts.urn, other)}


def _plausible_siblings(one: str, other: str) -> bool:
    """DataHub pairs a dbt node with anything that reads only it. To fold that would hide it."""
    first, second = dataset_key(one), dataset_key(other)
    if first is None or second is None:
        return False
    if DBT not in (first.platform, second.platform):
        return True
    readers = _READERS & {first.platform, second.platform}
    return not readers and _parts(first)[-1] == _parts(second)[-1]


def _evident_siblings(one: str, other: str) -> bool:
    """A dbt node and its table, linked by lineage, whether or not DataHub has paired them yet."""
    first, second = dataset_key(one), dataset_key(other)
    if first is None or second is None or (first.platform == DBT) == (second.platform == DBT):
        return False
    shared = min(len(_parts(first)), len(_parts(second)), 3)  # before these comes the instance
    same_name = _parts(first)[-shared:] == _parts(second)[-shared:]
    return same_name and first.env == second.env and _plausible_siblings(one, other)


def twins(one: Facts, other: Facts) -> bool:
    """URNs that differ only in case, unless each has a schema: then both tables may exist."""
    return one.urn.lower() == other.urn.lower() and not (one.has_schema and other.has_schema)


def spellings(urn: str) -> set[str]:
    """The other ways in which ingestion sources commonly write a dataset's name."""
    key = dataset_key(urn)
    if key is None:
        return set()
    names = (key.name.lower(), key.name.upper())
    return {dataset_urn(key.platform, name, key.env) for name in names} - {urn}


def groups(members: Iterable[str], pairs: Iterable[tuple[str, str]]) -> list[list[str]]:
    """The members, joined wherever a pair connects two of them."""
    group_of = {member: [member] for member in members}
    for one, other in pairs:
        first, second = group_of.get(one), group_of.get(other)
        if first and second and first is not second:
            first += second
            group_of.update(dict.fromkeys(second, first))
    return sorted(sorted(group) for member, group in group_of.items() if group[0] == member)


def _parts(key: DatasetKey) -> list[str]:
    return key.name.lower().split(".")
