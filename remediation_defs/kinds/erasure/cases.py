"""Cases by subject, and the identifiers that the vault keeps while one is open."""

import secrets
from contextlib import suppress

from remediation_defs.delivery.migrations import open_migration
from remediation_defs.kinds.erasure.atlas import Identifiers
from remediation_defs.kinds.erasure.dossier import Case
from remediation_defs.kinds.erasure.secrecy import Censor
from remediation_defs.kinds.erasure.subject import mask
from remediation_defs.model.errors import Refused
from remediation_defs.model.migration import KindName, Migration, Request
from resources.scratch import Scratch
from resources.services import Services
from resources.vault import Vault

_HANDLES = "erasure_cases"  # in the ledger: a subject's fingerprint -> the handles of its cases
_LEASE = "the erasure vault"


class Cases:
    def __init__(self, services: Services) -> None:
        self._services, self._vault = services, Vault(services)
        self.censor = Censor()

    def of(self, anchor: str, subject: str) -> list[Migration]:
        """Oldest first."""
        key = self._vault.fingerprint(f"{anchor}\n{subject}")
        handles = self._services.ledger.values.get(_HANDLES, [key]).get(key, [])
        return [each for each in self._all() if case_of(each).handle in handles]

    def open(self, anchor: str, identity: str, subject: str, follows: str) -> Migration:
        ledger, key = self._services.ledger, self._vault.fingerprint(f"{anchor}\n{subject}")
        with ledger.leases.hold(_LEASE):
            earlier = self.of(anchor, subject)
            if earlier and not earlier[-1].state.ended:
                return earlier[-1]
            case = Case(anchor=anchor, handle=secrets.token_hex(16), follows=follows)
            handles = [*(case_of(each).handle for each in earlier), case.handle]
            self._vault.put(case.handle, {identity: [subject]})
            ledger.values.put(_HANDLES, {key: handles})
            title = f"Forget {mask(subject)} in {identity}" + f", after {follows}" * bool(follows)
            body = case.model_dump()
            request = Request(kind=KindName.ERASURE, slug="erasure", title=title, body=body)
            return open_migration(self._services, request)

    def identifiers(self, request: Request) -> Identifiers:
        values: Identifiers | None = self._vault.get(str(request.body["handle"]))
        if values is None:
            raise Refused(
                "subject_destroyed",
                "This case has ended, and its subject was destroyed with it.",
                "Run `remediate forget` to check the subject again.",
            )
        self.censor.hide(value for found in values.values() for value in found)
        return values

    def remember(self, request: Request, values: Identifiers) -> None:
        """Only adds: once the anchor's row has gone, nothing could resolve a key again."""
        with self._services.ledger.leases.hold(_LEASE):
            known = self.identifiers(request)
            merged = {n: sorted({*known.get(n, ()), *values.get(n, ())}) for n in known | values}
            if merged != known:
                self._vault.put(str(request.body["handle"]), merged)

    def tidy(self) -> None:
        """Destroy the identifiers of ended cases, and whatever a killed run left behind."""
        Scratch(self._services.home, "reaper").close()
        with suppress(ImportError):  # without the extra, there never was a server
            from resources.sandbox.postgres.server import private_folder

            private_folder().close()
        if not self._vault.handles():
            return
        with self._services.ledger.leases.hold(_LEASE):
            open_ones = {case_of(each).handle for each in self._all() if not each.state.ended}
            if ended := set(self._vault.handles()) - open_ones:
                self._vault.destroy(ended)

    def _all(self) -> tuple[Migration, ...]:
        return self._services.ledger.migrations.list(kind=KindName.ERASURE)


def case_of(migration: Migration) -> Case:
    return Case.model_validate(migration.request.body)
