"""One catalog document per migration, found again through our Application entity."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from remediation_defs.delivery.catalog.definitions import define_application
from remediation_defs.delivery.catalog.marks import application_urn, is_asset
from remediation_defs.delivery.catalog.writes import Write, audit_stamp, contains, members
from resources.catalog.port import Catalog, Json
from resources.catalog.urns import entity_type

_START = "<!-- Remediation Graph rewrites the text from here to its end marker. -->"
_END = "<!-- End of Remediation Graph's text. -->"
_BLOCK = re.compile(f"{re.escape(_START)}.*?{re.escape(_END)}", re.DOTALL)


@dataclass(frozen=True)
class Document:
    urn: str
    title: str
    text: str  # Markdown
    facts: Mapping[str, str] = field(default_factory=dict)  # its custom properties
    assets: tuple[str, ...] = ()
    documents: tuple[str, ...] = ()
    created: int = 0  # milliseconds; known once it is read


def document_urn(namespace: str, migration_id: str) -> str:
    return f"urn:li:document:{namespace}.{migration_id}"


def publish(namespace: str, document: Document, subtype: str) -> list[Write]:
    """Text that people add around ours stays, and so do the assets they link."""
    block = f"{_START}\n\n{document.text.strip()}\n\n{_END}"
    assets = [application_urn(namespace), *filter(is_asset, document.assets)]

    def revised(stored: Json) -> Json:
        text = stored.get("contents", {}).get("text", "")
        text, found = _BLOCK.subn(lambda _: block, text, count=1)
        return stored | {
            "title": document.title,
            "status": {"state": "PUBLISHED"},  # search shows any other to its owners only
            "contents": {"text": text if found else f"{block}\n\n{text}".strip()},
            "customProperties": {**stored.get("customProperties", {}), **document.facts},
            "relatedAssets": _linked(stored.get("relatedAssets"), "asset", assets),
            "relatedDocuments": _linked(
                stored.get("relatedDocuments"), "document", list(document.documents)
            ),
        }

    def stamped(stored: Json) -> Json:
        stamp = audit_stamp()
        return {"created": stamp} | revised(stored) | {"lastModified": stamp}

    return [
        define_application(namespace),
        Write(
            document.urn, "documentInfo", lambda stored: contains(stored, revised(stored)), stamped
        ),
        members(document.urn, "subTypes", {"typeNames": [subtype]}),
    ]


def published(catalog: Catalog, namespace: str) -> list[Document]:
    """Every document of ours that nobody deleted, newest first."""
    edges = catalog.edges([application_urn(namespace)], ["RelatedAsset"], "in")
    urns = {edge.source for edge in edges if entity_type(edge.source) == "document"}
    documents = []
    for urn, aspects in catalog.get(urns, ["documentInfo", "status"]).items():
        removed = "status" in aspects and aspects["status"].value.get("removed")
        if "documentInfo" in aspects and not removed:
            info = aspects["documentInfo"].value
            documents.append(
                Document(
                    urn,
                    info.get("title") or "",
                    info["contents"]["text"],
                    info.get("customProperties") or {},
                    tuple(item["asset"] for item in info.get("relatedAssets") or ()),
                    tuple(item["document"] for item in info.get("relatedDocuments") or ()),
                    info["created"]["time"],
                )
            )
    return sorted(documents, key=lambda document: (-document.created, document.urn))


def _linked(stored: list[Json] | None, member: str, urns: list[str]) -> list[Json]:
    present = {item[member] for item in stored or ()}
    return [*(stored or ()), *({member: urn} for urn in dict.fromkeys(urns) if urn not in present)]
