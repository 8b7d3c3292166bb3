"""Short ways to write catalog entities. Each function returns a list of proposals."""

from resources.catalog.port import Proposal
from resources.catalog.urns import dataset_urn, field_urn

STAMP = {"time": 0, "actor": "urn:li:corpuser:unknown"}


def table_urn(name: str, platform: str = "postgres") -> str:
    return dataset_urn(platform, name)


def table(urn: str, *columns: str, **custom: str) -> list[Proposal]:
    """A dataset, with a schema if it has columns."""
    proposals = [Proposal(urn, "datasetProperties", {"customProperties": custom})]
    if columns:
        schema = {
            "schemaName": "schema",
            "platform": urn[len("urn:li:dataset:(") :].split(",")[0],
            "version": 0,
            "hash": "",
            "platformSchema": {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}},
            "fields": [field(column) for column in columns],
        }
        proposals.append(Proposal(urn, "schemaMetadata", schema))
    return proposals


def field(path: str) -> dict:
    kind = {"type": {"com.linkedin.schema.StringType": {}}}
    return {"fieldPath": path, "nativeDataType": "text", "type": kind}


def reads(urn: str, *upstreams: str, columns: dict[str, tuple[str, str]] | None = None):
    """A dataset's lineage. `columns` maps its own columns to an upstream's URN and column."""
    lineage = {"upstreams": [{"dataset": each, "type": "TRANSFORMED"} for each in upstreams]}
    if columns:
        lineage["fineGrainedLineages"] = [
            column_edge(source, (urn, own)) for own, source in columns.items()
        ]
    return [Proposal(urn, "upstreamLineage", lineage)]


def column_edge(source: tuple[str, str], target: tuple[str, str]) -> dict:
    return {
        "upstreamType": "FIELD_SET",
        "upstreams": [field_urn(*source)],
        "downstreamType": "FIELD",
        "downstreams": [field_urn(*target)],
    }


def job(urn: str, inputs=(), outputs=(), **more) -> list[Proposal]:
    value = {"inputDatasets": list(inputs), "outputDatasets": list(outputs), **more}
    return [Proposal(urn, "dataJobInputOutput", value)]


def chart(urn: str, *inputs: str, fields: tuple[tuple[str, str], ...] = ()) -> list[Proposal]:
    info = {**_titled(urn), "inputs": [{"string": each} for each in inputs]}
    used = [{"schemaFieldUrn": field_urn(*use), "schemaField": field(use[1])} for use in fields]
    return [Proposal(urn, "chartInfo", info), Proposal(urn, "inputFields", {"fields": used})]


def dashboard(urn: str, charts=(), datasets=()) -> list[Proposal]:
    info = {**_titled(urn), "charts": list(charts), "datasets": list(datasets)}
    return [Proposal(urn, "dashboardInfo", info)]


def owned(urn: str, *owners: str) -> list[Proposal]:
    entries = [{"owner": owner, "type": "TECHNICAL_OWNER"} for owner in owners]
    return [Proposal(urn, "ownership", {"owners": entries})]


def tagged(urn: str, *tags: str) -> list[Proposal]:
    return [Proposal(urn, "globalTags", {"tags": [{"tag": f"urn:li:tag:{tag}"} for tag in tags]})]


def soft_deleted(urn: str) -> list[Proposal]:
    return [Proposal(urn, "status", {"removed": True})]


def _titled(urn: str) -> dict:
    stamps = {"created": STAMP, "lastModified": STAMP}
    return {"title": urn.rpartition(",")[2].rstrip(")"), "description": "", "lastModified": stamps}
