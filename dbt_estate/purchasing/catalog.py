"""The purchasing job's catalog records: its lineage, its owner and its playbook."""

from collections.abc import Iterator

from dbt_estate.purchasing.service import BUSINESS_ACTION
from resources.catalog.port import Proposal
from resources.catalog.urns import dataset_urn

_FLOW = "urn:li:dataFlow:(airflow,purchasing,PROD)"
JOB = f"urn:li:dataJob:({_FLOW},issue_orders)"
_INPUTS = ("reorder_suggestions", "stg_prices")


def records(namespace: str, endpoint: str) -> Iterator[Proposal]:
    """In the order to write them: DataHub drops a property that is not defined yet."""
    inputs = [dataset_urn("duckdb", f"warehouse.analytics.{name}") for name in _INPUTS]
    owner = {"owner": "urn:li:corpGroup:purchasing", "type": "TECHNICAL_OWNER"}
    yield Proposal(_FLOW, "dataFlowInfo", {"name": "purchasing"})
    yield Proposal(JOB, "dataJobInfo", {"name": "issue_orders", "type": {"string": "COMMAND"}})
    yield Proposal(JOB, "dataJobInputOutput", {"inputDatasets": inputs, "outputDatasets": []})
    yield Proposal(JOB, "ownership", {"owners": [owner]})
    properties = []
    for name, value in {"businessAction": BUSINESS_ACTION, "remediationWebhook": endpoint}.items():
        urn = f"urn:li:structuredProperty:{namespace}.{name}"
        definition = {
            "qualifiedName": f"{namespace}.{name}",
            "valueType": "urn:li:dataType:datahub.string",
            "cardinality": "SINGLE",
            "entityTypes": [f"urn:li:entityType:datahub.{t}" for t in ("dataJob", "mlModel")],
        }
        yield Proposal(urn, "propertyDefinition", definition)
        properties.append({"propertyUrn": urn, "values": [{"string": value}]})
    yield Proposal(JOB, "structuredProperties", {"properties": properties})
