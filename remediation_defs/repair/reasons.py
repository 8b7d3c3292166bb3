"""Why a consumer got its verdict, and what to do about a hold."""

from dataclasses import dataclass
from enum import StrEnum


class Reason(StrEnum):
    # Unaffected.
    NOT_USED = "not_used"
    INPUTS_UNCHANGED = "inputs_unchanged"
    PASSES_THROUGH = "passes_through"
    VALUES_UNCHANGED = "values_unchanged"
    FOLLOWS_CHANGE = "follows_change"
    ALREADY_MIGRATED = "already_migrated"
    FIELD_NAMES_KEPT = "field_names_kept"
    # Repaired.
    EDITED = "edited"
    READ_ALIASED = "read_aliased"
    OUTPUT_ALIASED = "output_aliased"
    COMPATIBILITY_MODEL = "compatibility_model"
    CAST_ADDED = "cast_added"
    COLUMN_REMOVED = "column_removed"
    YAML_UPDATED = "yaml_updated"
    PRODUCER_CHANGED = "producer_changed"
    # Held.
    UPSTREAM_HELD = "upstream_held"
    READER_HELD = "reader_held"
    DIFFERS_FROM_REFERENCE = "differs_from_reference"
    USED_IN_LOGIC = "used_in_logic"
    VALUES_CHANGE = "values_change"
    CAST_FAILS = "cast_fails"
    STORED_HISTORY = "stored_history"
    INSTALLED_PACKAGE = "installed_package"
    PYTHON_MODEL = "python_model"
    UNRENDERED_BRANCH = "unrendered_branch"
    OTHER_TARGET = "other_target"
    UNCALLED_MACRO = "uncalled_macro"
    DISABLED_NODE = "disabled_node"
    NOT_RUN = "not_run"
    WAREHOUSE_VIEW = "warehouse_view"
    UNREADABLE_SQL = "unreadable_sql"
    NO_SAFE_EDIT = "no_safe_edit"
    SHARED_DEFINITION = "shared_definition"
    OUTSIDE_READER = "outside_reader"
    AMBIGUOUS_RENAME = "ambiguous_rename"
    BASELINE_FAILS = "baseline_fails"
    BUILD_FAILS = "build_fails"
    TEST_FAILS = "test_fails"
    ROWS_DIFFER = "rows_differ"
    COLUMNS_DIFFER = "columns_differ"
    HISTORY_DIFFERS = "history_differs"
    NO_SANDBOX = "no_sandbox"
    CHECK_FAILED = "check_failed"
    DYNAMIC_CODE = "dynamic_code"
    LIQUID_REFERENCE = "liquid_reference"
    UNREADABLE_FILE = "unreadable_file"
    UNREAD_MENTION = "unread_mention"
    UNKNOWN_TABLE = "unknown_table"
    EXPORTED_NAME = "exported_name"
    AMBIGUOUS_MAPPING = "ambiguous_mapping"
    TWIN_DIFFERS = "twin_differs"
    DEFINES_TABLE = "defines_table"
    NO_EVIDENCE = "no_evidence"
    READS_CHANGED_COLUMN = "reads_changed_column"
    READS_CHANGED_TABLE = "reads_changed_table"
    STALE_CATALOG_NODE = "stale_catalog_node"
    AMBIGUOUS_DATASET = "ambiguous_dataset"


@dataclass(frozen=True)
class Hold:
    """Why a consumer waits for a person."""

    reason: Reason
    detail: str
    path: str = ""  # of the file in which the cause lies
    line: int | None = None


MEANINGS = {
    Reason.NOT_USED: "It reads a changed table, but nothing that changes in it.",
    Reason.INPUTS_UNCHANGED: "Everything that it reads keeps its columns and rows.",
    Reason.PASSES_THROUGH: "A star passes the change on to its output, with no edit.",
    Reason.VALUES_UNCHANGED: "It reads the retyped column, and returns the same values.",
    Reason.FOLLOWS_CHANGE: "It lives in the warehouse, and needs no new definition.",
    Reason.ALREADY_MIGRATED: "Its committed code already expects the change.",
    Reason.FIELD_NAMES_KEPT: "The fields that it uses keep their names and values.",
    Reason.EDITED: "The name is edited where it stands.",
    Reason.READ_ALIASED: "Today's names are restored where it reads the table.",
    Reason.OUTPUT_ALIASED: "A query around it restores today's output names.",
    Reason.COMPATIBILITY_MODEL: "It reads a new model that has today's columns.",
    Reason.CAST_ADDED: "A cast to today's type keeps its behaviour.",
    Reason.COLUMN_REMOVED: "It only passed the dropped column on, and no longer does.",
    Reason.YAML_UPDATED: "Its YAML or its fixtures follow the change.",
    Reason.PRODUCER_CHANGED: "This is the change itself.",
}

NEXT_STEPS = {
    Reason.READER_HELD: "Mend the held reader and plan again, or decide for it to release this.",
    Reason.DIFFERS_FROM_REFERENCE: (
        "Mend it, and check with `remediate verify`. If the difference is meant, decide `accept`."
    ),
    Reason.UPSTREAM_HELD: "Settle the held consumer that it reads, then plan again.",
    Reason.USED_IN_LOGIC: "Decide what replaces the column here, commit that, then plan again.",
    Reason.VALUES_CHANGE: "Accept the difference, state a tolerance, or choose a wider type.",
    Reason.CAST_FAILS: "Clean the values that do not convert, or choose a wider type.",
    Reason.STORED_HISTORY: "Migrate the stored table yourself, or rebuild it and lose history.",
    Reason.INSTALLED_PACKAGE: "Upgrade or override the package, or keep the column for it.",
    Reason.PYTHON_MODEL: "Check the model's code for the column, and edit it yourself.",
    Reason.UNRENDERED_BRANCH: "Edit that branch yourself, or plan with vars that render it.",
    Reason.OTHER_TARGET: (
        "Edit it for every target yourself, or change each target's table with `plan file`."
    ),
    Reason.UNCALLED_MACRO: "Edit the macro yourself if an operation still runs it.",
    Reason.DISABLED_NODE: "Edit it yourself, or plan with a target or vars that enable it.",
    Reason.NOT_RUN: "Edit it yourself if it needs that, test it, then decide `handled`.",
    Reason.WAREHOUSE_VIEW: "Redefine it together with the change, then plan again.",
    Reason.UNREADABLE_SQL: "Edit it yourself, or simplify the SQL and plan again.",
    Reason.NO_SAFE_EDIT: "Edit it yourself, commit, then plan again to have the edit proved.",
    Reason.SHARED_DEFINITION: "Give it a definition of its own, then plan again.",
    Reason.OUTSIDE_READER: "Ask its owner to check it, or plan with the contain strategy.",
    Reason.AMBIGUOUS_RENAME: "Say which column it became, with `remediate plan rename`.",
    Reason.BASELINE_FAILS: "Make it build without the change, then plan again.",
    Reason.BUILD_FAILS: "Read dbt's message, and edit it yourself.",
    Reason.TEST_FAILS: "Read dbt's message, and update the test or its subject yourself.",
    Reason.ROWS_DIFFER: "Find where its result depends on the column's name, and edit that.",
    Reason.COLUMNS_DIFFER: "List its output columns explicitly, then plan again.",
    Reason.HISTORY_DIFFERS: "Migrate the stored table yourself before the change ships.",
    Reason.NO_SANDBOX: "Make the edit, from the suggestion if there is one, and test it yourself.",
    Reason.CHECK_FAILED: "Check and edit it yourself, then decide `handled` or `not_affected`.",
    Reason.DYNAMIC_CODE: "Check what this code reads when it runs, and edit it yourself.",
    Reason.LIQUID_REFERENCE: "Check what the Liquid can produce, and edit it yourself.",
    Reason.UNREADABLE_FILE: "Make the file parse, as UTF-8, then plan again.",
    Reason.UNREAD_MENTION: (
        "Edit it and decide `handled`, decide `not_affected`, or add it to the repository's "
        "`ignore` setting."
    ),
    Reason.UNKNOWN_TABLE: "Name the table by its schema, as the warehouse does, then plan again.",
    Reason.EXPORTED_NAME: (
        "Read the table or file with a query that lists columns, then plan again."
    ),
    Reason.AMBIGUOUS_MAPPING: "Edit the side of the mapping that names the table's columns.",
    Reason.TWIN_DIFFERS: "Make the two copies agree, then plan again.",
    Reason.DEFINES_TABLE: "Edit it with the producer's change, unless it never runs again.",
    Reason.NO_EVIDENCE: "Plan against a warehouse with rows in the column, or check it yourself.",
    Reason.READS_CHANGED_COLUMN: "Ask its owner to update it, then decide `handled`.",
    Reason.READS_CHANGED_TABLE: (
        "Ask its owner whether the change affects it, then decide `not_affected` or `handled`."
    ),
    Reason.STALE_CATALOG_NODE: (
        "Run `remediate catalog sync`, or DataHub's dbt ingestion, then plan again."
    ),
    Reason.AMBIGUOUS_DATASET: (
        "Soft-delete the stale dataset, or set catalog.dbt_platform_instance, then plan again."
    ),
}
