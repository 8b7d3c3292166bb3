"""Reads what DataHub's file sink writes: snapshots, proposals and patches."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from remediation_defs.model.errors import BadInput
from remediation_defs.model.text import read_text
from resources.catalog.port import Catalog, Json, Proposal, Rejected
from resources.catalog.registry import key_aspect
from resources.catalog.shapes import aspect_of_record
from resources.catalog.urns import entity_type
from resources.catalog.validation import check_target, well_formed

_NEXT_STEP = "Give the JSON file that `datahub ingest` writes with a `file` sink."
_CREATES = ("CREATE", "CREATE_ENTITY")


@dataclass(frozen=True)
class Loaded:
    entities: int
    aspects: int
    skipped: Counter[str]  # by `entity type.aspect`: what the catalog has no place for


def load_metadata_file(catalog: Catalog, path: Path) -> Loaded:
    """Write a file's records in order, once all of them have been checked."""
    proposals, skipped = _read(catalog, path)
    creations = [proposal for proposal in proposals if proposal.if_version is not None]
    stored = catalog.get({p.urn for p in creations}, {p.aspect for p in creations})
    present = {(urn, aspect) for urn, aspects in stored.items() for aspect in aspects}
    wanted = []
    for proposal in proposals:
        if proposal.if_version is None or (proposal.urn, proposal.aspect) not in present:
            wanted.append(proposal)
            present.add((proposal.urn, proposal.aspect))
    try:
        catalog.emit(wanted)
    except Rejected as error:
        next_step = "Correct the file and load it again."
        raise BadInput("bad_metadata_file", f"{path}: {error}", next_step) from None
    return Loaded(len({proposal.urn for proposal in wanted}), len(wanted), skipped)


def _read(catalog: Catalog, path: Path) -> tuple[list[Proposal], Counter[str]]:
    proposals: list[Proposal] = []
    skipped: Counter[str] = Counter()
    for number, record in enumerate(_records(path), 1):
        try:
            for urn, aspect, change, value in _writes(record):
                kind = entity_type(urn)
                if kind and aspect not in catalog.aspects(kind):
                    skipped[f"{kind}.{aspect}"] += 1
                else:
                    proposals.append(_proposal(urn, aspect, change, value))
        except (Rejected, ValueError) as error:
            message = f"{path}, record {number}: {str(error).rstrip('.')}."
            raise BadInput("bad_metadata_file", message, "Nothing was loaded.") from None
        except (KeyError, TypeError, AttributeError):
            message = f"{path}, record {number}, is neither a snapshot nor a proposal."
            raise BadInput("bad_metadata_file", message, _NEXT_STEP) from None
    return proposals, skipped


def _records(path: Path) -> list[Any]:
    """One array of records, as the sink writes it, or several values in a row."""
    text = read_text(path)
    if not text.strip():
        raise BadInput("bad_metadata_file", f"{path} is empty.", _NEXT_STEP)
    records: list[Any] = []
    decoder, position = json.JSONDecoder(), 0
    while True:
        while text[position : position + 1].isspace():
            position += 1
        if position == len(text):
            return records
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            message = f"{path}, line {error.lineno}, is not valid JSON: {error.msg}."
            raise BadInput("bad_metadata_file", message, _NEXT_STEP) from None
        except RecursionError:
            raise BadInput("bad_metadata_file", f"{path} nests too deeply.", _NEXT_STEP) from None
        records += value if isinstance(value, list) else [value]


def _writes(record: Json) -> Iterator[tuple[str, str, str, Any]]:
    """URN, aspect, change type and value."""
    if "proposedSnapshot" in record:
        for snapshot in record["proposedSnapshot"].values():
            for member in snapshot["aspects"]:
                for name, value in member.items():
                    yield snapshot["urn"], aspect_of_record(name), "UPSERT", value
        return
    urn, change = record["entityUrn"], record.get("changeType", "UPSERT")
    if change == "DELETE" and record.get("aspectName") in (None, key_aspect(entity_type(urn))):
        yield urn, "status", "UPSERT", {"removed": True}
    elif change == "DELETE":
        raise ValueError(f"deleting the aspect {record['aspectName']} is not supported")
    else:
        body = record["aspect"]
        value = body["json"] if "json" in body else json.loads(body["value"])
        yield urn, record["aspectName"], change, value


def _proposal(urn: str, aspect: str, change: str, value: Any) -> Proposal:
    check_target(urn, aspect)
    if change == "PATCH":
        return Proposal(urn, aspect, value, "PATCH")
    if change not in ("UPSERT", "UPDATE", "RESTATE", *_CREATES):
        raise ValueError(f"{change!r} is not a change type")
    checked = well_formed(urn, aspect, value, trim=True)
    return Proposal(urn, aspect, checked, if_version=-1 if change in _CREATES else None)
