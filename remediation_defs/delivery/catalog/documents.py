"""One catalog document per migration, found again through our Application entity."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from remediation_defs.delivery.catalog.definitions import define_application
from remediation_defs.delivery.catalog.marks import is_asset
from remediation_defs.delivery.catalog.writes import Write, audit_stamp, contains, members
from resources.catalog.own_names import application_urn
from resources.catalog.port import Catalog, Json
from resources.catalog.urns import entity_type

_START = "<!-- Remediation Graph rewrites the text from here to its end marker. -->"
_END = "<!-- End of Remediation Graph's text. -->"
_BLOCK = re.compile(f"{re.escape(_START)}.*?{re.escape(_END)}", re.DOTALL)
_FENCE = re.compile(r"`{3,}")
# DataHub indexes a document's text as one term, and Lucene refuses a term of over 32,766 bytes.
# The write would succeed, but no search would find the document.
MOST_BYTES = 30_000
_CUT = "*The text ends here, because the catalog cannot index a longer document.*"


@dataclass(frozen=True)
class Document:
    urn: str
    title: str
    text: str  # Markdown
    facts: Mapping[str, str] = field(default_factory=dict)  # its custom properties
    assets: tuple[str, ...] = ()
    documents: tuple[str, ...] = ()
    created: int = 0  # milliseconds; known once it is read
    rest: str = ""  # a sentence on where to read the whole text, shown if it has to be cut


def document_urn(namespace: str, migration_id: str) -> str:
    return f"urn:li:document:{namespace}.{migration_id}"


def publish(namespace: str, document: Document, subtype: str) -> list[Write]:
    """Text that people add around ours stays, and so do the assets they link."""
    assets = [application_urn(namespace), *filter(is_asset, document.assets)]

    def revised(stored: Json) -> Json:
        return stored | {
            "title": document.title,
            "status": {"state": "PUBLISHED"},  # search shows any other to its owners only
            "contents": {"text": _text(document, stored.get("contents", {}).get("text", ""))},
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
    if not catalog.aspects("document"):
        return []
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


def fit_lines(lines: Sequence[str], budget: int) -> list[str]:
    """As many of the first lines as fit into this many bytes."""
    sizes = accumulate(_size(line) + 1 for line in lines)
    return [line for line, size in zip(lines, sizes, strict=True) if size <= budget]


def _text(document: Document, stored: str) -> str:
    """People's text counts towards the limit, but only ours is cut."""
    if found := _BLOCK.search(stored):
        before, after = stored[: found.start()], stored[found.end() :]
    else:
        before, after = "", f"\n\n{stored}".rstrip()
    before, after = f"{before}{_START}\n\n", f"\n\n{_END}{after}"
    return before + _fitted(document, MOST_BYTES - _size(before + after)) + after


def _fitted(document: Document, budget: int) -> str:
    text = document.text.strip()
    if _size(text) <= budget:
        return text
    notice = f"\n\n{_CUT} {document.rest}".rstrip()
    longest_fence = max(map(len, _FENCE.findall(text)), default=0)
    lines = fit_lines(text.split("\n"), budget - _size(notice) - longest_fence)
    return ("\n".join([*lines, _open_fence(lines)]).rstrip() + notice).lstrip()


def _open_fence(lines: Sequence[str]) -> str:
    """The fence that closes the code block in which these lines end, if they end in one."""
    fence = ""
    for line in lines:
        if not fence and (opening := _FENCE.match(line)):
            fence = opening[0]
        elif _FENCE.fullmatch(line) and len(line) >= len(fence):
            fence = ""
    return fence


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


def _linked(stored: list[Json] | None, member: str, urns: list[str]) -> list[Json]:
    present = {item[member] for item in stored or ()}
    return [*(stored or ()), *({member: urn} for urn in dict.fromkeys(urns) if urn not in present)]
