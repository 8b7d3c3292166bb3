"""The jobs and models that an incident exposes, and the playbook of each."""

from collections.abc import Iterable, Iterator, Sequence

from remediation_defs.impact.lineage import Asset, Lineage
from remediation_defs.impact.walk import walk
from remediation_defs.kinds.incident.incidents import Incident
from remediation_defs.kinds.incident.window import written_window
from remediation_defs.model.settings.incidents import IncidentSettings, control_fingerprint
from remediation_defs.model.stages import Impact, RunReport, Step
from remediation_defs.model.values import Value, digest_of
from resources.catalog.own_names import property_urn
from resources.catalog.port import Json, read_aspect
from resources.catalog.urns import DBT, entity_type, field_key, short_name
from resources.controls.urls import shown_url, url_fault
from resources.controls.wire import is_clean
from resources.services import Services

ACTION, WEBHOOK = "businessAction", "remediationWebhook"
_ENTITY_TYPES = {"dataJob": "DATA_JOB", "mlModel": "ML_MODEL"}
# The catalog files every dbt exposure as a dashboard, though these act on what they read.
_EXPOSURE_TYPES = {"ml": "ML_MODEL", "application": "DATA_JOB"}


class Target(Value):
    """A job or a model, with what its playbook asks for. It holds no URL that could be called."""

    urn: str
    consumer: str  # its ID in the plan
    entity_type: str
    business_action: str = ""
    endpoint: str = ""  # without its query
    fault: str = ""  # why the endpoint is unusable
    fingerprint: str = ""  # of the grant that it needs; empty without a whole playbook


class Exposure(Value):
    """What an incident's impact keeps as its `data`."""

    entities: tuple[str, ...]
    targets: tuple[Target, ...]
    inputs: str
    rebuild: tuple[Step, ...] = ()
    runs: tuple[RunReport, ...] = ()

    @classmethod
    def of(cls, impact: Impact) -> "Exposure":
        return cls.model_validate(impact.data)


def inputs_of(incident: Incident, targets: Iterable[Target], settings: IncidentSettings) -> str:
    """What a plan depends on that can be compared without walking the lineage."""
    grants = [target.urn for target in targets if settings.grant(target.fingerprint)]
    window = [written_window(incident.info)] if "startedAt" in incident.info else []
    return digest_of([incident.entities, grants, settings.resolve, *window])


def read_targets(services: Services, incident: Incident) -> tuple[Lineage, Impact]:
    flows = _jobs_of_flows(services, incident.entities)
    roots = [*incident.entities, *(job for jobs in flows.values() for job in jobs)]
    lineage = walk(services.catalog, dict.fromkeys(roots, ()), services.settings.namespace)
    # A job that the incident names is as suspect as one that read its output.
    targets = tuple(_targets(services, lineage.assets))
    named = {target.consumer for target in targets}
    exposed = [*(root for root in lineage.roots if root.id in named), *lineage.consumers]
    inputs = inputs_of(incident, targets, services.settings.incidents)
    exposure = Exposure(entities=incident.entities, targets=targets, inputs=inputs)
    return lineage, Impact(
        roots=lineage.root_urns,
        consumers=lineage.as_consumers(exposed),
        fingerprint=digest_of([exposure.entities, exposure.targets]),
        blind_spots=tuple(_blind_spots(lineage, flows)),
        notes=(f"The incident is {incident.urn}.",),
        data=exposure.model_dump(mode="json"),
    )


def is_about_columns(exposure: Exposure) -> bool:
    """A table that is listed beside its own columns only says where they are."""
    tables = {key[0] for key in map(field_key, exposure.entities) if key}
    return all(field_key(urn) or urn in tables for urn in exposure.entities)


def playbook_value(stored: Json, namespace: str, name: str) -> str:
    """From a structuredProperties aspect. Anything but one clean string counts as absent."""
    urn = property_urn(namespace, name)
    match [entry for entry in stored.get("properties") or () if entry["propertyUrn"] == urn]:
        case [{"values": [{"string": str(text)}]}] if is_clean(text):
            return text
    return ""


def _targets(services: Services, assets: Sequence[Asset]) -> Iterator[Target]:
    kinds = _entity_types(services, [urn for asset in assets for urn in asset.urns])
    ids = {urn: each.id for each in assets for urn in [u for u in each.urns if u in kinds][:1]}
    found = read_aspect(services.catalog, ids, "structuredProperties")
    for urn, consumer in ids.items():
        stored, namespace = found.get(urn, {}), services.settings.namespace
        action, url = (playbook_value(stored, namespace, name) for name in (ACTION, WEBHOOK))
        kind = kinds[urn]
        yield Target(
            urn=urn,
            consumer=consumer,
            entity_type=kind,
            business_action=action,
            endpoint=shown_url(url),
            fault=url_fault(url) if url else "",
            fingerprint=control_fingerprint(urn, kind, action, url) if action and url else "",
        )


def _entity_types(services: Services, urns: list[str]) -> dict[str, str]:
    """For each of these that is a target, the type that its grant names."""
    kinds = {urn: _ENTITY_TYPES.get(entity_type(urn), "") for urn in urns}
    exposures = [urn for urn in urns if urn.startswith(f"urn:li:dashboard:({DBT},")]
    for urn, info in read_aspect(services.catalog, exposures, "dashboardInfo").items():
        custom = info.get("customProperties") or {}
        kinds[urn] = _EXPOSURE_TYPES.get(custom.get("exposure_type", "").lower(), "")
    return {urn: kind for urn, kind in kinds.items() if kind}


def _jobs_of_flows(services: Services, entities: tuple[str, ...]) -> dict[str, list[str]]:
    """A flow has no lineage of its own. A job's URN begins with that of its flow."""
    flows: dict[str, list[str]] = {urn: [] for urn in entities if entity_type(urn) == "dataFlow"}
    cursor = None
    while flows:
        page = services.catalog.scan("dataJob", ["dataJobInfo", "dataJobInputOutput"], None, cursor)
        for flow, jobs in flows.items():
            jobs += [urn for urn in page.entities if urn.startswith(f"urn:li:dataJob:({flow},")]
        if not (cursor := page.cursor):
            break
    return flows


def _blind_spots(lineage: Lineage, flows: dict[str, list[str]]) -> Iterator[str]:
    yield "A job or a model that the catalog's lineage leaves out is not found."
    yield from lineage.blind_spots
    for root in lineage.roots:
        if not root.stored and not flows.keys() & root.urns:
            yield f"The catalog does not describe {root.name}, so its lineage may be missing."
    for flow in (flow for flow, jobs in flows.items() if not jobs):
        yield f"The catalog has no job of the flow {short_name(flow)}."
