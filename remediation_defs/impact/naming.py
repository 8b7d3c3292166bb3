"""From a typed URN or name to the catalog's entities, or to an error with near matches."""

import re
from difflib import get_close_matches
from urllib.parse import unquote

from remediation_defs.impact.facts import ASPECTS, Facts
from remediation_defs.impact.folding import describe_dbt_id
from remediation_defs.impact.locate import Locator
from remediation_defs.model.errors import BadInput, did_you_mean
from resources.catalog import registry
from resources.catalog.shapes import Misshapen, check_urn
from resources.catalog.urns import dataset_key, entity_type, short_name
from resources.services import Services

_PAGES = 10  # of the catalog, in search of near matches
_FILL = "Check the name, or fill the catalog with `remediate catalog sync` or `catalog load`."
# As in https://datahub.example.com/dataset/URN/Schema, or that URN alone with its colons escaped.
_IN_ADDRESS = re.compile(
    r"(?:https?://[^?#]*?/(?=urn)|(?=urn%3A))(urn(?::|%3A)[^/?#]+)", re.IGNORECASE
)


def typed_text(argument: str) -> str:
    """An argument in another encoding than the locale's cannot be stored or sent as it is."""
    return argument.encode(errors="replace").decode().strip()


def pasted_urn(text: str) -> str:
    """The URN in the address of a DataHub page. Any other text stays as it is."""
    return unquote(found[1]) if (found := _IN_ADDRESS.match(text)) else text


def known_urns(services: Services, urn: str) -> list[str]:
    """The URN as the catalog spells it. It is enough that something refers to it."""
    try:
        check_urn(urn)
    except Misshapen as error:
        example = "urn:li:dataset:(urn:li:dataPlatform:postgres,shop.raw.orders,PROD)"
        raise BadInput("bad_urn", f"The URN {error}.", f"Quote it in full: '{example}'.") from None
    catalog = services.catalog
    names = {each.name for found in registry.RELATIONSHIPS.values() for each in found}
    if catalog.get([urn], (*ASPECTS, registry.key_aspect(entity_type(urn)))):
        return [urn]
    if catalog.edges([urn], names, "in"):
        return [urn]
    near = []
    if key := dataset_key(urn):
        locator = Locator(catalog, services.settings)
        if spelled := locator.spelled({urn}):
            return sorted(spelled)
        near = sorted(catalog.find("name", [key.name.rpartition(".")[2]]))
    near = near or [facts.urn for facts in _some(services, entity_type(urn))[0]]
    by_name = {short_name(other): other for other in near}
    close = get_close_matches(short_name(urn), by_name, n=3)
    hint = f"Did you mean {' or '.join(by_name[name] for name in close)}?" if close else _FILL
    raise BadInput("unknown_urn", f"The catalog holds nothing on {urn}.", hint)


def datasets_named(services: Services, name: str, hint: str = "") -> list[str]:
    """The URNs of the one table with this name, this end of a name, or this dbt name."""
    locator = Locator(services.catalog, services.settings)
    urns = (
        (locator.named(name) or services.catalog.find("dbt_unique_id", [name])) if name else set()
    )
    if not urns:
        some, complete = _some(services, "dataset")
        # With only a part of the catalog seen, a dbt name might be ambiguous unnoticed.
        urns = {f.urn for f in some if complete and name.lower() in map(str.lower, _dbt_names(f))}
        if not urns:
            depth = name.count(".") + 1
            known = [".".join(facts.name.split(".")[-depth:]) for facts in some]
            known += [dbt_name for facts in some for dbt_name in _dbt_names(facts)]
            message = f"No source, seed, model or dataset is named {name or '(nothing)'}."
            raise BadInput("unknown_relation", message, hint or did_you_mean(name, known) or _FILL)
    tables = locator.distinct(urns)
    exact = [t for t in tables if any(f".{short_name(urn)}".endswith(f".{name}") for urn in t)]
    only_case_differs = len({table[0].lower() for table in tables}) == 1
    if len(tables) == 1 or (only_case_differs and len(exact) == 1):
        return (exact or tables)[0]
    matches = " or ".join(table[0] for table in tables[:10])
    more = f", or {len(tables) - 10} more" if len(tables) > 10 else ""
    raise BadInput("ambiguous_relation", f"{name} could be {matches}{more}.", "Give its URN.")


def _some(services: Services, kind: str) -> tuple[list[Facts], bool]:
    """The first few thousand entities of a type, and whether that is all of them."""
    found: list[Facts] = []
    cursor = None
    for _ in range(_PAGES if kind in registry.ASPECTS else 0):
        aspects = (
            ("datasetProperties", "schemaMetadata", "status") if kind == "dataset" else ASPECTS
        )
        page = services.catalog.scan(kind, aspects, cursor=cursor)
        found += [Facts(u, a, services.settings.namespace) for u, a in page.entities.items()]
        if not (cursor := page.cursor):
            break
    return found, cursor is None


def _dbt_names(facts: Facts) -> list[str]:
    kind, name = describe_dbt_id(facts.unique_id)
    if kind == "source":
        return [name, facts.unique_id.split(".", 2)[2]]
    return [name] if name else []
