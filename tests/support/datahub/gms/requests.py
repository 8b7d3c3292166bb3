"""What the three APIs have in common: the request, and the paging of an index's answer."""

import base64
import json
from dataclasses import dataclass

from tests.support.datahub.gms.errors import IllegalArgument
from tests.support.datahub.gms.policies import Session
from tests.support.datahub.gms.storage import Storage


@dataclass(frozen=True)
class Request:
    method: str
    path: list[str]  # decoded segments
    query: dict[str, list[str]]
    body: bytes
    protocol: str | None  # of Rest.li
    session: Session
    store: Storage
    graph_store: str
    page_size: int

    @property
    def version(self) -> tuple[int, int]:
        return self.store.registry.version

    def one(self, name: str, default: str | None = None) -> str | None:
        return self.query.get(name, [default])[0]

    def many(self, name: str) -> list[str]:
        """Spring splits a parameter at its commas only if it is given once."""
        given = self.query.get(name, [])
        return given[0].split(",") if len(given) == 1 else given

    def note_unknown(self, given, known: str) -> None:
        """The server passes over unknown parameters and fields in silence [ServletConfig.java]."""
        self.store.ignored += [f"parameter {name}" for name in given if name not in known.split()]

    def page(self, ordered: list, count: int, cursor: str | None) -> tuple[list, str | None]:
        """A full page has a cursor even if it is the last [SearchAfterWrapper.java]."""
        size = min(count if count <= 10_000 else 5_000, self.page_size)  # [ConfigUtils.java]
        if cursor:
            try:
                after = json.loads(base64.b64decode(cursor))["sort"]
            except (ValueError, KeyError, TypeError):
                raise IllegalArgument("Illegal base64 character") from None
            after = tuple(after) if isinstance(after, list) else after
            ordered = [item for item in ordered if item > after]
        page = ordered[:size]
        if not page or len(page) < size:
            return page, None
        return page, base64.b64encode(json.dumps({"sort": page[-1]}).encode()).decode()
