"""Where the project joins the same two columns in several ways, which of them to believe."""

from collections.abc import Callable, Mapping

from remediation_defs.kinds.erasure import naming
from remediation_defs.kinds.erasure.identifier_map import Link, Table
from remediation_defs.kinds.erasure.queries import columns_in

IsUnique = Callable[[Table, str], bool]


class LinkChooser:
    """A condition that tells people apart is never lost because another join leaves it out.

    Any other condition gives way to a link that does without it.
    """

    def __init__(self, tables: Mapping[str, Table], dialect: str, is_unique: IsUnique) -> None:
        self._tables, self._dialect, self._is_unique = tables, dialect, is_unique

    def choose(self, links: list[Link], parent: str) -> list[Link]:
        """Of all the links out of one child, those to believe about one parent."""
        links = [link for link in links if not _is_settled_elsewhere(link, links)]
        groups: dict[tuple[str, str, str], list[Link]] = {}
        for link in (each for each in links if each.parent == parent):
            groups.setdefault((link.child_key, link.parent_key, link.parent_sql), []).append(link)
        return [link for group in groups.values() for link in self._of_group(group, links)]

    def _of_group(self, group: list[Link], links: list[Link]) -> list[Link]:
        if enforced := [link for link in group if link.enforced]:
            # An entry in the settings also says that the rows are the person's, whatever the name.
            given = [link.evidence for link in group if link.evidence == "erasure.links"]
            return [k.model_copy(update={"evidence": given[0]}) if given else k for k in enforced]
        rivals = [link for link in links if self._is_rival(link, group[0])]
        group = [self._without_idle_filters(link) for link in group]
        group = [link for link in group if self._tells_apart(link, rivals)] or group
        group = [link for link in group if not link.doubt] or group
        chosen: list[Link] = []
        for link in sorted(group, key=lambda each: (len(_conditions(each)), not each.declared)):
            if not any(_conditions(other) <= _conditions(link) for other in chosen):
                same = [r for r in rivals if r.child_filter == link.child_filter]
                keys = {*link.rivals, *((r.parent, r.parent_key) for r in same)}
                chosen.append(link.model_copy(update={"rivals": tuple(sorted(keys))}))
        return chosen

    def _is_rival(self, other: Link, link: Link) -> bool:
        """Whether the same column is also said to be the key of an unrelated table."""
        if other.child_key != link.child_key or other.parent in (link.parent, link.child):
            return False
        own, theirs = self._tables[link.parent], self._tables[other.parent]
        name = link.child_key
        is_ours = naming.names_table(name, own) and not naming.names_table(name, theirs)
        return naming.is_own_key(other.parent_key, theirs) and not is_ours

    def _without_idle_filters(self, link: Link) -> Link:
        """A key that is unique in the parent means the same row, whichever rows a report shows."""
        parent = self._tables[link.parent]
        kept = tuple(
            sql
            for sql in link.parent_filter
            if any(
                naming.is_tenant(n) or naming.is_type(n) for n in columns_in([sql], self._dialect)
            )
            or not naming.is_own_key(link.parent_key, parent)
            or not self._is_unique(parent, link.parent_key)
        )
        return link.model_copy(update={"parent_filter": kept})

    def _tells_apart(self, link: Link, rivals: list[Link]) -> bool:
        if link.type_column or (link.child_filter and rivals):
            return True
        others = link.parent_columns[1:]
        if any(naming.is_tenant(name) or naming.is_type(name) for name in others):
            return True
        narrowed = others or any(
            map(naming.is_tenant, columns_in(link.parent_filter, self._dialect))
        )
        return bool(narrowed) and not self._is_unique(self._tables[link.parent], link.parent_key)


def _is_settled_elsewhere(link: Link, links: list[Link]) -> bool:
    """A test between two unions pairs every branch with every other. A join may say which."""
    meant = {(link.parent, link.parent_key), *link.rivals}
    return bool(link.rivals) and any(
        other.child_key == link.child_key
        and (other.parent, other.parent_key) in meant
        and not (other.rivals or other.doubt)
        for other in links
    )


def _conditions(link: Link) -> set[object]:
    below, above = link.child_filter, link.parent_filter
    return {*link.pairs, *((sql, "child") for sql in below), *(("parent", sql) for sql in above)}
