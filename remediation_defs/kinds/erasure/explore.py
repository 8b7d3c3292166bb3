"""Follows the identity from the anchor: to child tables, and down through renamed columns."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from sqlglot import exp

from remediation_defs.impact.ordering import upstreams_first
from remediation_defs.kinds.erasure import naming
from remediation_defs.kinds.erasure.addresses import address_lookups
from remediation_defs.kinds.erasure.column_facts import ColumnFacts
from remediation_defs.kinds.erasure.flows import Flow, Origin
from remediation_defs.kinds.erasure.identifier_map import (
    OWN_ADDRESSES,
    SPELLINGS,
    ColumnRef,
    Confidence,
    Form,
    IdentifierColumn,
    IdentifierMap,
    Identifiers,
    Link,
    Lookup,
    Role,
    Table,
    can_identify,
)
from remediation_defs.kinds.erasure.identities import Identities
from remediation_defs.kinds.erasure.inheritance import Inheritance
from remediation_defs.kinds.erasure.inventory import Inventory
from remediation_defs.kinds.erasure.labels import Labels
from remediation_defs.kinds.erasure.link_choice import LinkChooser
from remediation_defs.kinds.erasure.links import Links
from remediation_defs.kinds.erasure.policy import Policy
from remediation_defs.kinds.erasure.queries import Builder, column, unless
from remediation_defs.kinds.erasure.reused_keys import find_reused_keys, tables_with_reused_keys
from remediation_defs.kinds.erasure.roles import settle_roles
from remediation_defs.kinds.erasure.search import Searcher, SearchResult
from remediation_defs.kinds.erasure.unfollowed import LinkCheck, Unfollowed
from remediation_defs.model.errors import Failure

_ROUNDS = 100


class Explorer:
    """Works out each table's holders from its neighbours', in rounds, until none changes."""

    def __init__(
        self,
        inventory: Inventory,
        start: IdentifierMap,
        known: Identifiers,
        flows: Mapping[str, Flow],
        labels: Mapping[str, Labels],
        searcher: Searcher,
    ) -> None:
        self._inventory, self._start, self._known = inventory, start, known
        self._flows, self._labels, self._searcher = flows, labels, searcher
        self._tables = dict(start.tables)
        self._links = Links(inventory, start.tables, flows)
        self._policy = Policy(inventory, labels)
        self._facts = ColumnFacts(searcher.data, start)
        self._chooser = LinkChooser(start.tables, start.dialect, self._facts.is_unique)
        self._chosen: dict[tuple[str, str], list[Link]] = {}  # by child and parent
        self._followed: set[Link] = set()
        self._identities = Identities(start)
        self._inheritance = Inheritance(
            start, self._tables, inventory.reads, flows, labels, self._identities, self._facts
        )
        self._found: dict[ColumnRef, str] = {}  # columns whose whole value is an identifier
        self._reused: dict[str, str] = {}  # identities whose value is a key in another table too
        self._unreadable = searcher.unreadable(start)
        self._targets = {  # of declared links, which say that the column is a key
            (link.parent, link.parent_key)
            for link in self._links.all
            if link.declared and not naming.is_tenant(link.parent_key)
        }
        self.unfollowed: list[Unfollowed] = []

    def explore(self) -> tuple[IdentifierMap, Identifiers, SearchResult]:
        while True:
            id_map = self._converge()
            values = self._searcher.resolve(id_map, self._known)
            check = LinkCheck(self._searcher, id_map, values, self._labels, self._links.keys)
            if self._distrust(check):
                self._tables.update(self._start.tables)
                self._found.clear()
                continue
            result = self._searcher.search(id_map, values)
            if reused := find_reused_keys(self._searcher, id_map, values, result):
                self._reused |= reused
                self._found.clear()
            elif not self._adopt(id_map, values, result):
                break
        self.unfollowed = [
            *dict.fromkeys(self._report(check)),
            *tables_with_reused_keys(self._searcher, id_map, values, self._reused, self.linked),
        ]
        for key, columns in result.hits.items():
            table = self._tables[key]
            texts = tuple(name for name in columns if self._in_text(id_map, table, name, values))
            self._tables[key] = table.model_copy(update={"texts": texts})
        for key in self._flows.keys() & self._tables.keys():
            self._tables[key] = self._tables[key].model_copy(update={"sums": self._sums(key)})
        unreadable = result.unreadable | self._unreadable
        return self._id_map(), values, replace(result, unreadable=unreadable)

    @property
    def masked(self) -> set[ColumnRef]:
        return self._policy.masked

    @property
    def linked(self) -> set[ColumnRef]:
        """Columns whose meaning a link to some table's own key has settled."""
        return {
            (link.child, link.child_key)
            for link in self._links.all
            if (link.parent, link.parent_key) in self._links.keys and link.parent != link.child
        }

    @property
    def parents(self) -> dict[str, set[str]]:
        """By table: those whose own keys it refers to."""
        return {
            key: {
                link.parent
                for link in links
                if (link.parent, link.parent_key) in self._links.keys
                and self._start.anchor[0] not in (link.child, link.parent)
            }
            for key, links in self._links.into.items()
        }

    def _converge(self) -> IdentifierMap:
        order = upstreams_first(self._tables, self._inventory.reads)
        for _ in range(_ROUNDS):
            before = dict(self._tables)
            self._followed.clear()
            self._inheritance.unmatched.clear()
            for key in (key for key in order if key not in self._unreadable):
                table = self._policy.applied(self._tables[key], self._flows.get(key), self._tables)
                self._tables[key] = table.with_holders(self._holders(table))
            if before == self._tables:
                return self._id_map()
        raise Failure("links_unsettled", "The links form a loop.", "Check erasure.links.")

    def _distrust(self, check: LinkCheck) -> bool:
        """Stop following the links that the subject's values make doubtful."""
        doubts = {link: doubt for link in self._followed if (doubt := check.doubt(link))}
        for link, doubt in doubts.items():
            chosen = self._chosen[link.child, link.parent]
            chosen[chosen.index(link)] = link.model_copy(update={"doubt": doubt})
        return bool(doubts)

    def _report(self, check: LinkCheck) -> Iterator[Unfollowed]:
        yield from check.shared_keys()
        for key, table in self._tables.items():
            if key in self._unreadable:
                continue
            for link in self._links_into(table):
                followed = link in self._followed
                yield from check.report(link, self._links.into[key], followed=followed)
            if table.form is Form.HISTORY and (copied := self._inheritance.unmatched.get(key)):
                text = f"It copies {copied} without all that says whose a value is."
                yield Unfollowed(key, text, True)

    def _sums(self, key: str) -> dict[str, tuple[str, ...]]:
        table, found = self._tables[key], {}
        for name in table.columns:
            roots = self._links.joins.stored(Origin(key, column(name)))
            if added := {root.table for root in roots if root.summed}:
                found[name] = tuple(sorted(added))
        return found

    def _id_map(self) -> IdentifierMap:
        used = {holder.identity for table in self._tables.values() for holder in table.holders}
        lookups = [each for name, each in self._identities.lookups.items() if name in used]
        lookups += [
            *self._histories(),
            *address_lookups(self._tables, self._start.anchor, self._identities.sql),
        ]
        links = (link for table in self._tables.values() for link in self._links_into(table))
        personal = (self._identities.personal & used) - self._reused.keys()
        return self._start.model_copy(
            update={
                "tables": dict(self._tables),
                "lookups": tuple(lookups),
                "personal": (*sorted(personal), OWN_ADDRESSES, SPELLINGS),
                "links": (*links, *self._copied_keys()),
            }
        )

    def _copied_keys(self) -> Iterator[Link]:
        """From snapshots and incremental models to the stored rows that theirs came from."""
        for table in (each for each in self._tables.values() if each.form is Form.HISTORY):
            for holder in table.leading:
                stored = [
                    self._links.joins.stored(Origin(table.key, column(n))) for n in holder.columns
                ]
                for root in stored[0]:
                    rest = [o.copy_of for each in stored[1:] for o in each if o.path == root.path]
                    names = [*root.inputs[:1], *filter(None, rest)]
                    if root.table and root.table != table.key and len(names) == len(stored):
                        computed = "" if root.copy_of else self._identities.sql(root.expression)
                        yield Link(
                            child=table.key,
                            parent=root.table,
                            pairs=tuple(zip(holder.columns, names, strict=True)),
                            evidence="its SQL",
                            parent_sql=computed,
                            child_filter=holder.where,
                        )

    def _histories(self) -> Iterator[Lookup]:
        """A snapshot of the anchor knows former addresses, and the keys of a deleted row."""
        anchor = self._tables[self._start.anchor[0]]
        own = {holder.identity: holder.column for holder in anchor.owners if not holder.also}
        for table in self._tables.values():
            if table.snapshot and table.relation.database == anchor.relation.database:
                for holder in (
                    each for each in table.owners if each.identity in own and not each.where
                ):
                    yield Lookup(
                        identity=holder.identity,
                        table=table.key,
                        expression=self._identities.sql(column(holder.column)),
                        anchored=own[holder.identity],
                    )

    def _holders(self, table: Table) -> tuple[IdentifierColumn, ...]:
        found: dict[object, IdentifierColumn] = {}
        anchored = self._start.tables[table.key].holders  # only the anchor starts with one
        for holder in (*anchored, *self._linked(table), *self._inheritance.holders(table)):
            found.setdefault((holder.columns, holder.where, holder.identity), holder)
        taken = {holder.column for holder in found.values()}
        discovered = [each for each in self._discovered(table) if each.column not in taken]
        links = list(self._links_into(table))
        holders = settle_roles(
            table, list(found.values()), self._policy.masked, self._facts, self._tables, links
        )
        keys = list(self._own_keys(table.with_holders(holders)))
        keyed = {key.column for key in keys}
        return (*holders, *keys, *(each for each in discovered if each.column not in keyed))

    def _links_into(self, table: Table) -> Iterator[Link]:
        """From the tables that have rows of the subject's."""
        links = self._links.into.get(table.key, [])
        for parent in dict.fromkeys(link.parent for link in links):
            if self._tables[parent].claims and parent not in self._unreadable:
                if (table.key, parent) not in self._chosen:
                    self._chosen[table.key, parent] = self._chooser.choose(links, parent)
                yield from self._chosen[table.key, parent]

    def _linked(self, table: Table) -> Iterator[IdentifierColumn]:
        for link in self._links_into(table):
            parent = self._tables[link.parent]
            claims = [holder for holder in parent.claims if holder.column == link.parent_key]
            # A link can lead back to where an identity came from.
            claims = [
                h for h in claims if h.resolved or h.via != table.key or table.key == parent.key
            ]
            if link.doubt or not claims or self._starts_here(table, link.child_key, claims[0]):
                continue
            is_upward = naming.is_own_key(link.child_key, table) and not claims[0].resolved
            is_to_subject = (link.parent, link.parent_key) == self._start.anchor
            if is_upward and not (link.declared or is_to_subject):
                continue  # from a reference to what it refers to, which is seldom the subject's
            self._followed.add(link)
            yield self._child(table, link, claims)

    def _starts_here(self, table: Table, name: str, above: IdentifierColumn) -> bool:
        is_anchors_key = (
            table.key == self._start.anchor[0] and (table.key, name) in self._links.keys
        )
        return above.identity == self._identities.name(table, name) or (
            is_anchors_key and not above.identity.startswith(self._identities.name(table, ""))
        )

    def _child(self, table: Table, link: Link, claims: list[IdentifierColumn]) -> IdentifierColumn:
        parent, anchor = self._tables[link.parent], self._start.anchor[0]
        exact = [h for h in claims if h.columns == link.parent_columns and not h.where]
        above = (exact or claims)[0]
        identity = above.identity
        if not exact or link.parent_filter or link.parent_sql:
            identity = self._identities.register_key(link)
        # In the anchor, and in a table that refers to itself, the row is someone else's.
        refers = link.clears or table.key in (link.parent, anchor)
        if (
            link.evidence != "erasure.links"
            and above.identity in self._identities.personal | self._anchor_keys
        ):
            refers |= naming.is_role(link.child_key, self._tables[anchor])
        role = Role.MENTIONS if refers else Role.OWNS
        if above.role is Role.KEPT and link.parent != anchor:
            role = Role.KEPT
        sure = link.declared and above.confidence is Confidence.HIGH
        return IdentifierColumn(
            column=link.child_key,
            also=link.child_columns[1:],
            where=link.child_filter,
            identity=identity,
            role=role,
            evidence=f"{link.evidence} to {parent.name}.{above.column}",
            confidence=Confidence.HIGH if sure else Confidence.MEDIUM,
            via=link.parent,
        )

    @property
    def _anchor_keys(self) -> set[str]:
        return {holder.identity for holder in self._tables[self._start.anchor[0]].claims}

    def _discovered(self, table: Table) -> Iterator[IdentifierColumn]:
        """A search hit says that a row names the subject, and never that the row is theirs."""
        for name in (name for name in table.columns if (table.key, name) in self._found):
            yield IdentifierColumn(
                column=name,
                identity=self._found[table.key, name],
                role=Role.MENTIONS,
                evidence="the search, as the whole value",
                confidence=Confidence.MEDIUM,
            )

    def _own_keys(self, table: Table) -> Iterator[IdentifierColumn]:
        """Keys of the subject's rows. They lead on to child tables, and to copies without more.

        A lookup leaves out each value that another row has too, so a shared key leads nowhere.
        """
        if not table.leading or not table.is_source:
            return
        is_anchor = table.key == self._start.anchor[0]
        named = self._inventory.settings.identifiers if is_anchor else ()
        given = {self._inventory.column(table, name) for name in named}
        for name, kind in table.columns.items():
            is_key = (table.key, name) in self._links.keys or (table.key, name) in self._targets
            if table.holder(name) or not (name in given or (is_key and can_identify(kind))):
                continue
            stays = not table.deletes and name not in {*given, *(table.anonymise or ())}
            if is_anchor and not naming.is_own_key(name, table):
                stays &= (table.key, name) in self._targets
            key = IdentifierColumn(
                column=name,
                identity=self._identities.register(table, name, table, column(name)),
                role=Role.KEPT if stays else Role.OWNS,
                evidence="a key of the subject's rows",
                confidence=table.leading[0].confidence,
                resolved=True,
            )
            self._identities.personal.update([key.identity] if is_anchor and not stays else [])
            yield key
            yield from self._compound_keys(table, key)

    def _compound_keys(self, table: Table, key: IdentifierColumn) -> Iterator[IdentifierColumn]:
        """The key together with its tenant, as the links to this table have it."""
        links = (
            link
            for (_, parent), chosen in self._chosen.items()
            for link in chosen
            if (parent, link.parent_key) == (table.key, key.column)
            and (len(link.pairs) > 1 or link.parent_filter)
            and not (link.doubt or link.parent_sql)
        )
        for identity, link in sorted(
            {self._identities.register_key(link): link for link in links}.items()
        ):
            changes = {
                "identity": identity,
                "also": link.parent_columns[1:],
                "where": link.parent_filter,
            }
            yield key.model_copy(update=changes)

    def _adopt(self, id_map: IdentifierMap, values: Identifiers, searched: SearchResult) -> bool:
        """Make holders of the stored columns in which the search found a whole identifier."""
        before = len(self._found)
        for key, columns in searched.hits.items():
            table = id_map.tables[key]
            names = [name for name in columns if not table.holder(name)]
            pairs = [(name, identity) for name in names for identity in id_map.personal]
            if table.is_stored:
                build = Builder(id_map, table)
                tests = {p: exp.and_(build.holds(*p), build.contains(p[0])) for p in pairs}
                for name, identity in build.counts(self._searcher.data, tests, values):
                    self._found.setdefault((key, name), identity)
        return len(self._found) > before

    def _in_text(self, id_map: IdentifierMap, table: Table, name: str, values: Identifiers) -> bool:
        if not (holders := [holder for holder in table.holders if holder.column == name]):
            return True
        build = Builder(id_map, table)
        test = exp.and_(build.contains(name), unless(build.any_of(holders)))
        return build.any_row(self._searcher.data, test, values)
