"""A failed step becomes an event with a cause, and one message in the UI."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import dagster as dg

from remediation_defs.delivery.notifications import notify_of_failure
from remediation_defs.model.errors import RemediationError
from resources.redaction import without_secrets
from resources.runtime import Runtime


@contextmanager
def recorded(runtime: Runtime, migration_id: str | None, run_id: str) -> Iterator[None]:
    try:
        yield
    except RemediationError as error:
        # With these, a command that waits on another machine raises the same error.
        rest = {"exit_code": error.exit_code, "next_step": error.next_step}
        message = without_secrets(str(error))
        _record(runtime, migration_id, run=run_id, code=error.code, message=message, **rest)
        raise dg.Failure(message, {"code": error.code}, allow_retries=False) from error
    except Exception as error:
        message = without_secrets(f"{type(error).__name__}: {error}")
        _record(runtime, migration_id, run=run_id, code="internal_error", message=message)
        raise
    except BaseException:
        _record(runtime, migration_id, run=run_id, code="interrupted", message="It was stopped.")
        raise


def _record(runtime: Runtime, migration_id: str | None, **detail: object) -> None:
    with suppress(RemediationError):  # the ledger may be what failed; the first cause matters more
        ledger = runtime.services.ledger
        if migration_id and (migration := ledger.migrations.find(migration_id)):
            ledger.events.add(migration_id, "failure", **detail)
            notify_of_failure(runtime.services, migration, str(detail["code"]))
