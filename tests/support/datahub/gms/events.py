"""The change feed [ExternalEventsController.java, ExternalEventsService.java]."""

import base64
import json

from tests.support.datahub.gms.errors import HttpError
from tests.support.datahub.gms.registry import type_of
from tests.support.datahub.gms.requests import Request
from tests.support.datahub.gms.storage import Logged

_TOPIC = "MetadataChangeLog_Versioned_v1"


def poll(request: Request) -> dict:
    """Answers at once, where the server waits out `pollTimeoutSeconds`."""
    request.note_unknown(
        request.query, "topic offsetId limit pollTimeoutSeconds lookbackWindowDays"
    )
    privileges = {"GET_METADATA_CHANGE_LOG_EVENTS"}
    if request.version >= (1, 5):
        privileges.add("GET_TOPIC_EVENTS")
    # v1.2.0 has only the topic of platform events. A refusal has no body.
    if request.one("topic") != _TOPIC or request.version < (1, 3):
        raise HttpError(403, None)
    if not request.session.may(privileges):
        raise HttpError(403, None)
    log = request.store.log
    if offset := request.one("offsetId"):
        start = _decode(offset)
    else:
        start = 0 if int(request.one("lookbackWindowDays", "0")) > 0 else len(log)
    records = log[start : start + min(int(request.one("limit", "100")), 5000)]
    # An offset that Kafka does not have is no error: nothing comes, and it is handed back.
    position = json.dumps({f"{_TOPIC}-0": start + len(records)}, separators=(",", ":"))
    return {
        "offsetId": base64.b64encode(position.encode()).decode(),
        "count": len(records),
        "events": [{"contentType": "application/json", "value": _avro(each)} for each in records],
    }


def _decode(offset: str) -> int:
    try:
        return int(json.loads(base64.b64decode(offset, validate=True))[f"{_TOPIC}-0"])
    except (ValueError, KeyError, TypeError):
        message = f"An unexpected error occurred: Failed to decode and parse offsetId: {offset}"
        raise HttpError(500, {"errorMessage": message}) from None


def _avro(record: Logged) -> str:
    """Avro's JSON names the member of each union [MetadataChangeLog.pdl]."""

    def payload(value: dict | None) -> dict | None:
        name = "com.linkedin.pegasus2avro.mxe.GenericAspect"
        return None if value is None else {name: generic_aspect(value)}

    return json.dumps(
        {
            "auditHeader": None,
            "entityType": type_of(record.urn),
            "entityUrn": {"string": record.urn},
            "entityKeyAspect": None,
            "changeType": "UPSERT",
            "aspectName": {"string": record.aspect},
            "aspect": payload(record.value),
            "previousAspectValue": payload(record.previous),
        }
    )


def generic_aspect(value: dict) -> dict:
    """Bytes travel as a string with one character for each [GenericAspect.pdl]."""
    text = json.dumps(value, ensure_ascii=False).encode().decode("latin-1")
    return {"value": text, "contentType": "application/json"}
