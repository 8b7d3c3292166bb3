"""Cases by subject, and the identifiers that the vault keeps while one is open."""

import secrets
from collections.abc import Sequence

from remediation_defs.delivery.migrations import open_migration
from remediation_defs.kinds.erasure.erasure_plan import Case
from remediation_defs.kinds.erasure.identifier_map import Identifiers
from remediation_defs.kinds.erasure.secrecy import Censor
from remediation_defs.kinds.erasure.subject import mask
from remediation_defs.model.errors import Refused
from remediation_defs.model.migration import KindName, Migration, Request
from resources.engines.registry import ADAPTERS, sandbox_engine
from resources.scratch import Scratch
from resources.services import Services
from resources.vault import Vault

_HANDLES = "erasure_cases"  # in the ledger: a subject's fingerprint -> the handles of its cases
_LEASE = "the erasure vault"


class Cases:
    def __init__(self, services: Services) -> None:
        self._services, self._vault = services, Vault(services.home, services.ledger.values)
        self.censor = Censor()

    def of(self, anchor: str, subjects: Sequence[str]) -> dict[str, list[Migration]]:
        """Each subject's cases, oldest first."""
        keys = {subject: self._fingerprint(anchor, subject) for subject in subjects}
        handles, cases = self._services.ledger.values.get(_HANDLES, [*keys.values()]), self._all()
        return {
            subject: [each for each in cases if case_of(each).handle in handles.get(key, ())]
            for subject, key in keys.items()
        }

    def open(self, anchor: str, identity: str, subjects: Sequence[str], follows: str) -> Migration:
        """One case for them all, but for any whose case another request has just opened."""
        ledger = self._services.ledger
        with ledger.leases.hold(_LEASE):
            earlier = self.of(anchor, subjects)
            new = [s for s in subjects if not earlier[s] or earlier[s][-1].state.ended]
            if not new:
                return earlier[subjects[0]][-1]
            case = Case(anchor=anchor, handle=secrets.token_hex(16), follows=follows)
            self._vault.put(case.handle, {identity: new})
            handles = {
                self._fingerprint(anchor, s): [
                    *(case_of(c).handle for c in earlier[s]),
                    case.handle,
                ]
                for s in new
            }
            ledger.values.put(_HANDLES, handles)
            who = mask(new[0]) if len(new) == 1 else f"{len(new)} subjects"
            title = f"Forget {who} in {identity}" + (f", after {follows}" if follows else "")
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

    def restart(self, request: Request, identity: str) -> Identifiers:
        """Forget all but one identity's values."""
        with self._services.ledger.leases.hold(_LEASE):
            values = {identity: self.identifiers(request)[identity]}
            self._vault.put(str(request.body["handle"]), values)
            return values

    def tidy(self) -> None:
        """Destroy the identifiers of ended cases, and whatever a killed run left behind."""
        Scratch(self._services.home, "reaper").close()
        for adapter in ADAPTERS:
            sandbox_engine(adapter).remove_leftovers()
        if not self._vault.handles():
            return
        with self._services.ledger.leases.hold(_LEASE):
            open_ones = {case_of(each).handle for each in self._all() if not each.state.ended}
            if ended := set(self._vault.handles()) - open_ones:
                self._vault.destroy(ended)

    def _fingerprint(self, anchor: str, subject: str) -> str:
        return self._vault.fingerprint(f"{anchor}\n{subject}")

    def _all(self) -> tuple[Migration, ...]:
        return self._services.ledger.migrations.list(kind=KindName.ERASURE)


def case_of(migration: Migration) -> Case:
    return Case.model_validate(migration.request.body)
