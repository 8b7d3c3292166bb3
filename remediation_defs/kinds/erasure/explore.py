"""Follows the identity from the anchor: to child tables, and down through renamed columns."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from sqlglot import exp

from remediation_defs.impact.ordering import upstreams_first
from remediation_defs.kinds.erasure.atlas import (
    Atlas,
    Confidence,
    Form,
    Holder,
    Identifiers,
    Lookup,
    Role,
    Spot,
    Table,
    can_identify,
)
from remediation_defs.kinds.erasure.estate import Estate
from remediation_defs.kinds.erasure.flows import Flow, Origin
from remediation_defs.kinds.erasure.labels import Labels
from remediation_defs.kinds.erasure.links import Link, Links
from remediation_defs.kinds.erasure.queries import Builder, as_text, column, unless
from remediation_defs.kinds.erasure.search import Searcher, Sweep
from remediation_defs.model.errors import Failure
from resources.sandbox.interface import SqlError, TimeLimit

_ROUNDS = 100
_RANK = list(Role)


class Explorer:
    """Works out each table's holders from its neighbours', in rounds, until none changes."""

    def __init__(
        self,
        estate: Estate,
        start: Atlas,
        known: Identifiers,
        flows: Mapping[str, Flow],
        labels: Mapping[str, Labels],
        searcher: Searcher,
    ) -> None:
        self._estate, self._start, self._known = estate, start, known
        self._flows, self._labels, self._searcher = flows, labels, searcher
        self._tables = dict(start.tables)
        self._links = Links(estate, start.tables, flows)
        self._masked = {estate.spot(text) for text in estate.settings.mask}
        self._lookups: dict[str, Lookup] = {}
        self._personal = {start.subject}
        self._found: dict[Spot, str] = {}  # columns whose whole value is an identifier
        self._distinct: dict[tuple[str, str, str], bool] = {}
        self._copies: dict[tuple[str, str, str], bool] = {}
        self._unreadable = searcher.unreadable(start)
        self.unfollowed: dict[str, str] = {}  # child table -> the link that leads there

    def explore(self) -> tuple[Atlas, Identifiers, Sweep]:
        while True:
            atlas = self._converge()
            values = self._searcher.resolve(atlas, self._known)
            sweep = self._searcher.sweep(atlas, values)
            if not self._adopt(atlas, values, sweep):
                break
        for key, columns in sweep.hits.items():
            table = self._tables[key]
            texts = tuple(name for name in columns if self._in_text(atlas, table, name, values))
            self._tables[key] = table.model_copy(update={"texts": texts})
        return self._atlas(), values, replace(sweep, unreadable=sweep.unreadable | self._unreadable)

    def _converge(self) -> Atlas:
        order = upstreams_first(self._tables, self._estate.reads)
        for _ in range(_ROUNDS):
            before = dict(self._tables)
            self.unfollowed = {}
            for key in order:
                holders = () if key in self._unreadable else self._holders(self._tables[key])
                self._tables[key] = self._tables[key].model_copy(update={"holders": holders})
            if before == self._tables:
                return self._atlas()
        raise Failure("links_unsettled", "The links form a loop.", "Check erasure.links.")

    def _atlas(self) -> Atlas:
        used = {holder.identity for table in self._tables.values() for holder in table.holders}
        lookups = [each for name, each in self._lookups.items() if name in used]
        return self._start.model_copy(
            update={
                "tables": dict(self._tables),
                "lookups": (*lookups, *self._histories()),
                "personal": tuple(sorted(self._personal & used)),
            }
        )

    def _histories(self) -> Iterator[Lookup]:
        """A snapshot of the anchor knows former addresses, and the keys of a deleted row."""
        anchor = self._tables[self._start.anchor[0]]
        own = {holder.identity: holder.column for holder in anchor.owners}
        for table in self._tables.values():
            if table.snapshot and table.relation.database == anchor.relation.database:
                for holder in (each for each in table.owners if each.identity in own):
                    yield Lookup(
                        identity=holder.identity,
                        table=table.key,
                        expression=self._sql(column(holder.column)),
                        anchored=own[holder.identity],
                    )

    def _holders(self, table: Table) -> tuple[Holder, ...]:
        found: dict[str, Holder] = {}
        for holder in (*self._anchored(table), *self._linked(table), *self._inherited(table)):
            found.setdefault(holder.column, holder)
        for holder in self._discovered(table, list(found.values())):
            found.setdefault(holder.column, holder)
        holders = _settle_roles(table, list(found.values()), self._masked, self._are_copies)
        return (*holders, *self._own_keys(table.model_copy(update={"holders": tuple(holders)})))

    def _anchored(self, table: Table) -> Iterator[Holder]:
        if table.key == self._start.anchor[0]:
            name, identity = self._start.anchor[1], self._start.subject
            yield Holder(column=name, identity=identity, role=Role.OWNS, evidence="the anchor")

    def _linked(self, table: Table) -> Iterator[Holder]:
        for link in self._links.into.get(table.key, ()):
            parent = self._tables[link.parent]
            for name, target in link.pairs:
                above = parent.holder(target)
                if above and above.role is Role.OWNS:
                    if not self._starts_here(table, name, above):
                        yield self._child(table, name, link, above)
                    break
            else:
                if link.declared and parent.owners and link.child != link.parent:
                    self.unfollowed[table.key] = f"{link.evidence} to {parent.name}"

    def _starts_here(self, table: Table, name: str, above: Holder) -> bool:
        """A link can lead back to the column that an identity came from."""
        is_anchors_key = (
            table.key == self._start.anchor[0] and (table.key, name) in self._links.keys
        )
        return above.identity == self._identity(table, name) or (
            is_anchors_key and not above.identity.startswith(self._identity(table, ""))
        )

    def _child(self, table: Table, name: str, link: Link, above: Holder) -> Holder:
        # In the anchor, and in a table that refers to itself, the row is someone else's.
        refers = link.clears or table.key in (link.parent, self._start.anchor[0])
        sure = link.declared and above.confidence is Confidence.HIGH
        return Holder(
            column=name,
            identity=above.identity,
            role=Role.MENTIONS if refers else Role.OWNS,
            evidence=f"{link.evidence} to {self._tables[link.parent].name}.{above.column}",
            confidence=Confidence.HIGH if sure else Confidence.MEDIUM,
        )

    def _inherited(self, table: Table) -> Iterator[Holder]:
        if flow := self._flows.get(table.key):
            for name in table.columns:
                origins = flow.outputs.get(name.lower(), ())
                traced = [h for origin in origins if (h := self._traced(table, name, origin))]
                yield from sorted(traced, key=lambda holder: _RANK.index(holder.role))[-1:]
            return
        guesses = [
            (spot, n, "the catalog's column edge") for spot, n in self._labels[table.key].edges
        ]
        for key in sorted(self._estate.reads.get(table.key, set()) & self._tables.keys()):
            names = (h.column for h in self._tables[key].holders if h.column.lower() != "id")
            guesses += [((key, name), table.spelled(name), "its name") for name in names]
        for (key, source), name, evidence in guesses:
            parent = self._tables[key]
            if name and (above := parent.holder(parent.spelled(source))):
                evidence = f"{evidence}, from {parent.name}.{above.column}"
                yield _passed(above, name, evidence, confidence=Confidence.MEDIUM)

    def _traced(self, table: Table, name: str, origin: Origin) -> Holder | None:
        parent = self._tables[origin.table]
        inputs = [holder for each in origin.inputs if (holder := parent.holder(each))]
        if not inputs or parent.key == table.key:
            return None
        above = min(inputs, key=lambda holder: _RANK.index(holder.role))
        role = Role.JOINED if origin.joined and above.role is Role.OWNS else above.role
        source = f"{parent.name}.{above.column}"
        loose = self._start.address and above.identity == self._start.subject
        if origin.copy_of or (origin.only_folds and loose):
            return _passed(above, name, f"SQL, from {source}", role=role)
        if not (
            above.role is Role.OWNS
            and can_identify(table.columns[name])
            and self._tells_apart(parent, origin.expression, above.column)
        ):
            return None
        identity = self._register(table, name, parent, origin.expression)
        if above.identity in self._personal:
            self._personal.add(identity)
        return _passed(above, name, f"SQL, derived from {source}", role=role, identity=identity)

    def _discovered(self, table: Table, linked: list[Holder]) -> Iterator[Holder]:
        own = {name: identity for (key, name), identity in self._found.items() if key == table.key}
        for name, identity in own.items():
            yield Holder(
                column=name,
                identity=identity,
                role=Role.MENTIONS if linked else Role.OWNS,
                evidence="the search, as the whole value",
                confidence=Confidence.MEDIUM,
            )

    def _own_keys(self, table: Table) -> Iterator[Holder]:
        """Keys of the subject's rows. They lead on to child tables, and to copies without more."""
        if not table.owners or table.form not in (Form.RAW, Form.SEED, Form.FILE):
            return
        is_anchor = table.key == self._start.anchor[0]
        named = self._estate.settings.identifiers if is_anchor else ()
        given = {self._estate.column(table, name) for name in named}
        links = (link for each in self._links.into.values() for link in each if link.declared)
        targets = {target for link in links if link.parent == table.key for _, target in link.pairs}
        for name, kind in table.columns.items():
            is_key = (table.key, name) in self._links.keys or name in targets
            if table.holder(name) or not (name in given or (is_key and can_identify(kind))):
                continue
            if name in given or self._tells_apart(table, column(name), table.owners[0].column):
                identity = self._register(table, name, table, column(name))
                self._personal.update([identity] if is_anchor else [])
                yield Holder(
                    column=name,
                    identity=identity,
                    role=Role.OWNS,
                    evidence="a key of the subject's rows",
                    confidence=table.owners[0].confidence,
                    resolved=True,
                )

    def _tells_apart(self, table: Table, tree: exp.Expr, source: str) -> bool:
        """Whether no value of the expression goes with two values of the source column."""
        key = (table.key, self._sql(tree), source)
        if key not in self._distinct:
            build, value = Builder(self._start, table), as_text(tree.copy())
            other = exp.Count(this=exp.Distinct(expressions=[build.text(source)]))
            shared = build.select(exp.Literal.number(1)).where(value.is_(exp.null()).not_())
            shared = shared.group_by(value).having(other > 1).limit(1)
            try:
                self._distinct[key] = not build.run(self._searcher.data, shared, {})
            except TimeLimit:
                raise
            except SqlError:
                self._distinct[key] = False
        return self._distinct[key]

    def _are_copies(self, table: Table, one: str, other: str) -> bool:
        """Whether two columns agree in every row, as they do halfway through a rename."""
        if (key := (table.key, one, other)) not in self._copies:
            build = Builder(self._start, table)
            sides = [{"this": build.text(one), "expression": build.text(other)} for _ in range(2)]
            tests: list[exp.Expr] = [exp.EQ(**sides[0]), exp.NullSafeNEQ(**sides[1])]
            equal, different = build.counts(self._searcher.data, tests, {})
            self._copies[key] = bool(equal and not different)
        return self._copies[key]

    def _register(self, table: Table, name: str, home: Table, tree: exp.Expr) -> str:
        identity = self._identity(table, name)
        lookup = Lookup(identity=identity, table=home.key, expression=self._sql(tree))
        if self._lookups.setdefault(identity, lookup) != lookup:  # another branch of a union
            identity = f"{identity} from {home.name}"
            self._lookups[identity] = lookup.model_copy(update={"identity": identity})
        return identity

    def _identity(self, table: Table, name: str) -> str:
        if (table.key, name) == self._start.anchor:
            return self._start.subject
        home = self._tables[self._start.anchor[0]].relation.database
        return f"{table.name if table.relation.database == home else table.relation}.{name}"

    def _adopt(self, atlas: Atlas, values: Identifiers, sweep: Sweep) -> bool:
        """Make holders of the stored columns in which the search found a whole identifier."""
        before = len(self._found)
        for key, columns in sweep.hits.items():
            table = atlas.tables[key]
            names = [name for name in columns if not table.holder(name)]
            pairs = [(name, identity) for name in names for identity in atlas.personal]
            if table.stores_rows or table.form is Form.FILE:
                build = Builder(atlas, table)
                tests = [exp.and_(build.holds(*pair), build.contains(pair[0])) for pair in pairs]
                counts = build.counts(self._searcher.data, tests, values)
                for (name, identity), count in zip(pairs, counts, strict=True):
                    if count:
                        self._found.setdefault((key, name), identity)
        return len(self._found) > before

    def _in_text(self, atlas: Atlas, table: Table, name: str, values: Identifiers) -> bool:
        if not (holder := table.holder(name)):
            return True
        build = Builder(atlas, table)
        test = exp.and_(build.contains(name), unless(build.any_of([holder])))
        return build.counts(self._searcher.data, [test], values) != [0]

    def _sql(self, tree: exp.Expr) -> str:
        return tree.sql(self._start.dialect, comments=False)


def _passed(above: Holder, name: str, evidence: str, **changes: object) -> Holder:
    return above.model_copy(
        update={"column": name, "evidence": evidence, "resolved": False, **changes}
    )


def _settle_roles(
    table: Table,
    holders: list[Holder],
    masked: set[Spot],
    are_copies: Callable[[Table, str, str], bool],
) -> list[Holder]:
    """Whose row it is, where several columns could say."""
    roles = {
        h.column: Role.MENTIONS if (table.key, h.column) in masked else h.role for h in holders
    }
    if table.form in (Form.RAW, Form.SEED, Form.FILE):
        # With a buyer and a recipient, the row goes with the one that it cannot be without.
        claims = [h for h in holders if roles[h.column] is Role.OWNS]
        for holder in claims:
            name = holder.column
            others = [h.column for h in claims if h.identity == holder.identity and h != holder]
            rivals = [other for other in others if not are_copies(table, name, other)]
            if rivals and [each for each in (name, *rivals) if each in table.required] != [name]:
                roles[name] = Role.MENTIONS
    alone = len({holder.identity for holder in holders}) == len(holders)
    if table.form is Form.HISTORY and alone and set(roles.values()) == {Role.JOINED}:
        likely = {"role": Role.OWNS, "confidence": Confidence.MEDIUM}
        return [holder.model_copy(update=likely) for holder in holders]
    return [holder.model_copy(update={"role": roles[holder.column]}) for holder in holders]
