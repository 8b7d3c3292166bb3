"""An app's models at one point of its migrations."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from remediation_defs.kinds.schema_change.change_files.formats.django.fields import Field

_LONGEST_NAME = 63


@dataclass
class Model:
    app: str
    name: str  # in lower case
    fields: dict[str, Field] = field(default_factory=dict)
    db_table: str = ""
    is_managed: bool = True  # migrations leave a proxy or an unmanaged model's table alone

    @property
    def label(self) -> str:
        return f"{self.app}.{self.name}".lower()

    @property
    def table(self) -> str:
        return self.db_table or _shortened(f"{self.app}_{self.name}")

    @property
    def may_be_user(self) -> bool:
        """Other models name the user model through a setting, so they cannot be found."""
        return {"password", "last_login"} <= self.fields.keys()

    def link_table(self, name: str, link: Field) -> str:
        """The table of a many-to-many field."""
        return str(link.call.keywords.get("db_table") or _shortened(f"{self.table}_{name}"))

    def link_columns(self, link: Field) -> tuple[str, str]:
        """That table's column for this model, and its column for the other."""
        other = link.target.rpartition(".")[2]
        if other in (self.name, "self"):
            return f"from_{self.name}_id", f"to_{self.name}_id"
        return f"{self.name}_id", f"{other}_id"

    def links(self) -> Iterator[tuple[str, Field]]:
        return ((name, each) for name, each in self.fields.items() if each.has_own_table)


def _shortened(name: str) -> str:
    """Django ends a name that is too long with a hash of it."""
    if len(name) <= _LONGEST_NAME:
        return name
    return (
        name[: _LONGEST_NAME - 4]
        + hashlib.md5(name.encode(), usedforsecurity=False).hexdigest()[:4]
    )
