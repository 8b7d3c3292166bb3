"""Reasons that only code outside dbt can have, and what to do about each hold."""

from enum import StrEnum

from remediation_defs.repair.reasons import NEXT_STEPS, Reason


class Code(StrEnum):
    # Unaffected.
    FIELD_NAMES_KEPT = "field_names_kept"
    # Held.
    DYNAMIC_CODE = "dynamic_code"
    LIQUID_REFERENCE = "liquid_reference"
    UNREADABLE_FILE = "unreadable_file"
    UNKNOWN_TABLE = "unknown_table"
    EXPORTED_NAME = "exported_name"
    AMBIGUOUS_MAPPING = "ambiguous_mapping"
    TWIN_DIFFERS = "twin_differs"
    DEFINES_TABLE = "defines_table"
    NO_EVIDENCE = "no_evidence"


_STEPS: dict[str, str] = {
    Code.DYNAMIC_CODE: "Check what this code reads when it runs, and edit it yourself.",
    Code.LIQUID_REFERENCE: "Check what the Liquid can produce, and edit it yourself.",
    Code.UNREADABLE_FILE: "Make the file parse, as UTF-8, then plan again.",
    Code.UNKNOWN_TABLE: "Name the table by its schema, as the warehouse does, then plan again.",
    Code.EXPORTED_NAME: "Read the table or file with a query that lists columns, then plan again.",
    Code.AMBIGUOUS_MAPPING: "Edit the side of the mapping that names the table's columns.",
    Code.TWIN_DIFFERS: "Make the two copies agree, then plan again.",
    Code.DEFINES_TABLE: "Edit it with the producer's change, unless it never runs again.",
    Code.NO_EVIDENCE: "Plan against a warehouse with rows in the column, or check it yourself.",
    Reason.BASELINE_FAILS: "Make it run on the warehouse as it is today, or edit it yourself.",
    Reason.BUILD_FAILS: "Read the engine's message, and edit it yourself.",
}


def next_step(reason: str) -> str:
    return _STEPS.get(reason) or NEXT_STEPS[Reason(reason)]
