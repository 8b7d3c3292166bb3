"""Uses of a table that go without SQL: its name, with column lists and mappings beside it."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping

from remediation_defs.model.relation import Relation
from remediation_defs.repair.files.python.mappings import Names, collections_in, names_in
from remediation_defs.repair.files.scan import FileConsumer, Query, RepoFiles
from remediation_defs.repair.files.script_text import without_strings
from remediation_defs.repair.files.statements import add_query, selecting, with_values
from remediation_defs.repair.files.tables import column_query, name_parts
from remediation_defs.repair.files.traced import HOLE, VALUE, Mode, Spot, Traced, made_up
from remediation_defs.repair.files.values import (
    Call,
    Pairs,
    Value,
    named_in,
    options_of,
    parts_of,
    texts_in,
)
from remediation_defs.repair.reasons import Reason
from remediation_defs.sql.names import written

TABLE_KEY = re.compile(r"(?i).*table(?:_?name)?_*|relation|source|(?:source_)?dataset|model")
HEADER_KEY = re.compile(r"(?i).*(?:header|fieldnames|labels).*")
_COLUMN_KEY = re.compile(r"(?i).*(?:col|field|mapping|_map\b|index|primary_key|_keys|cursor|_by).*")
_CONDITION_KEY = re.compile(r"check_statement|partition_clause|where\w*|\w*filter\w*|date_filter")
# What the positional arguments of these calls are.
_BY_POSITION: dict[str, tuple[str | None, ...]] = {
    "insert_rows": ("table", None, "fields"),
    "copy_from": (None, "table"),
    **dict.fromkeys(("bulk_load", "bulk_dump", "to_sql", "read_sql_table"), ("table",)),
}
_WRITES = re.compile(r"insert_rows|bulk_load|copy_from|.*To(?:Postgres|Sql|Redshift)\w*")
_EXPORTS = re.compile(r"read_sql\w*|\w*To(?:S3|GCS|Gcs|Csv|CSV|S?[Ff][Tt][Pp]|GoogleSheets)\w*")
_DESTINATION = re.compile(r"(?i)dest|target|sink|output")


class Tables:
    """Adds a consumer's uses of tables by name. `used` are the characters accounted for."""

    def __init__(self, consumer: FileConsumer, repo: RepoFiles, code: str) -> None:
        self._consumer, self._repo, self._code = consumer, repo, code
        self.tied = set(consumer.reads)
        self.on_path: Collection[Relation] = ()  # what bare names mean in the call that is read
        self.on_own_path: Collection[Relation] = ()  # and under a search path that the file sets
        self.called: set[Relation] = set()  # named in a call
        self.calls: list[Call] = []  # those that name a changed table
        self.listed: set[Relation] = set()  # with a list or mapping of their columns
        self.used: set[Spot] = set()
        self.elsewhere: set[Spot] = set()  # names that go with other tables
        self.edited: set[Spot] = set()  # of those, the names that follow the table's
        self.opaque: list[Spot | None] = []  # where a table is read by code that we cannot see

    def table_in(self, keywords: Mapping[str, Value]) -> Iterable[tuple[str, Traced, Relation]]:
        schemas = [v for k, v in keywords.items() if "schema" in k and isinstance(v, Traced)]
        for key, value in keywords.items():
            for name in options_of(value) if TABLE_KEY.fullmatch(key) else ():
                if isinstance(name, Traced):
                    full = schemas[0] + "." + name if schemas and "." not in name.text else name
                    if found := self.resolve(full):
                        yield key, full, found

    def resolve(self, name: Traced) -> Relation | None:
        parts, find = name_parts(name.text), self._repo.find
        if not parts:
            return None
        found = (
            find([key.schema, *parts])
            for key in sorted(self.on_path or self.tied)
            if len(parts) == 1
        )
        found = (key for key in found if not self.on_path or key in self.on_path)
        key = next(filter(None, found), None) or find(parts)
        return key if key in self._repo.watched else None

    def add_call(self, call: Call, is_elsewhere: Callable[[str], bool] = lambda key: False) -> None:
        """`is_elsewhere` says whether the table in an argument is another database's."""
        # A transfer hands `insert_args` on to the hook that writes its table.
        keywords = named_in(call.keywords.get("insert_args")) | call.keywords
        if call.name in _BY_POSITION:
            placed = zip(_BY_POSITION[call.name], call.arguments, strict=False)
            keywords.update({place: value for place, value in placed if place})
            keywords.setdefault("table", keywords.get("name"))
        elif not any(map(TABLE_KEY.fullmatch, keywords)):
            dotted = (a for a in call.arguments if isinstance(a, Traced) and "." in a.text)
            keywords["table"] = next(dotted, None)
            lists = (a for a in call.arguments if names_in("", a))
            keywords.update({f"columns{number}": each for number, each in enumerate(lists)})
        foreign = {key for key in keywords if TABLE_KEY.fullmatch(key) and is_elsewhere(key)}
        for text in texts_in([keywords.get(key) for key in foreign]):
            self._consumer.elsewhere |= bool(self._repo.mentioned(text.text) & self._repo.changed)
            self.elsewhere |= text.spots
        found = [each for each in self.table_in(keywords) if each[0] not in foreign]
        given = texts_in([value for key, value in keywords.items() if TABLE_KEY.fullmatch(key)])
        ours = (t for t in given if not t.spots or not t.spots <= self.elsewhere)
        if given and not (
            found or any(HOLE in t.text or self._repo.mentioned(t.text) for t in ours)
        ):
            # A condition on another table may have a subquery on a changed one.
            texts = texts_in(list(keywords.values()))
            others = (t for t in texts if not self._repo.mentioned(t.text) & self._repo.changed)
            self.elsewhere |= {spot for text in others for spot in text.spots}
        for text in () if found else given:
            own = (key for key in self.on_own_path if [key.name] == name_parts(text.text))
            if self._repo.changed.intersection(own):
                detail = f"Its file sets a search path, under which {text.text} may be the table."
                self._hold(Reason.UNKNOWN_TABLE, detail, text.spot())
        for key, table, relation in found:
            writes = bool(_WRITES.fullmatch(call.name) or _DESTINATION.search(key))
            self._add(call, keywords, table, relation, writes)

    def add_names(self, names: Names, table: Traced, key: Relation, *, wholly: bool) -> bool:
        """Whether one side of the collection is this table's columns."""
        candidates = names.fitting(self._repo.column_names(key), wholly=wholly)
        if not candidates:
            return False
        self.listed.add(key)
        side = names.source_side(candidates, self._code)
        self.used.update(spot for name in names.all for spot in name.spots)
        if side is None and (old := self._first_old(names)):
            detail = f"Both sides of {names.label or 'this mapping'} could be the table's columns."
            self._hold(Reason.AMBIGUOUS_MAPPING, detail, old.spot())
        for name in names.sides[side] if side is not None else ():
            self._add_column(name, table, key)
        return True

    def add_table(self, table: Traced, key: Relation) -> None:
        self.tied.add(key)
        self._consumer.reads.add(key)
        self._add_use(table, column_query(table, None), key)

    def _add(
        self, call: Call, keywords: Mapping[str, Value], table: Traced, key: Relation, writes: bool
    ) -> None:
        self.add_table(table, key)
        self.called.add(key)
        if key not in self._repo.changed:
            return
        self.calls.append(call)
        spot, listed = (call.path, call.offset), False
        for label, value in keywords.items():
            if is_column_key(label):
                exports = bool(_EXPORTS.fullmatch(call.name))
                listed |= self._add_argument(label, value, table, key, spot, exports)
        conditions = Pairs([(made_up(label), value) for label, value in keywords.items()])
        listed |= self._add_conditions(conditions, table, key)
        diff = self._repo.schemas.diffs[key]
        by_position = writes or call.name == "bulk_dump"
        if listed or not (diff.dropped or diff.retyped or (diff.renamed and not by_position)):
            return
        self.opaque.append(spot if call.offset else table.spot())

    def _add_argument(
        self, label: str, value: Value, table: Traced, key: Relation, spot: Spot, exports: bool
    ) -> bool:
        listed = False
        for option in options_of(value):
            if isinstance(option, Traced):
                self._add_column(option, table, key)
            elif names := names_in(label, option):
                listed |= self.add_names(names, table, key, wholly=False)
                if exports and len(names.sides) == 1 and (old := self._first_old(names)):
                    detail = f"The names in {label} are also the names of what it gives out."
                    self._hold(Reason.EXPORTED_NAME, detail, old.spot())
            elif re.search(r"(?i)columns|fields|mapping", label):
                self._hold(Reason.DYNAMIC_CODE, f"Its {label} are only known when it runs.", spot)
        return listed

    def _add_conditions(self, arguments: Pairs, table: Traced, key: Relation) -> bool:
        holders = (part.by_name() for part in parts_of(arguments) if isinstance(part, Pairs))
        found = [(k, v) for each in holders for k, v in each.items() if _CONDITION_KEY.fullmatch(k)]
        for condition in (text for _, value in found for text in texts_in(value)):
            plain = condition.sub(re.compile(r"\{\{.*?\}\}"), lambda match: VALUE)
            if "--" in without_strings(plain.text).rpartition("\n")[2]:
                self._consumer.parameters.append("a comment that hides what the operator appends")
            sql = selecting(plain, table.marked(Mode.NAME))
            self._add_use(condition, Query(with_values(sql), fragment=True), key)
        return any(label == "check_statement" for label, _ in found)

    def _add_column(self, name: Traced, table: Traced, key: Relation) -> None:
        diff = self._repo.schemas.diffs[key]
        if name.text.lower() not in self._repo.column_names(key):
            return
        if diff.column(name.text) in diff.dropped:
            self._hold(Reason.USED_IN_LOGIC, f"It lists {name.text}, which goes.", name.spot())
        new, dialect = diff.renamed.get(diff.column(name.text) or ""), self._repo.schemas.dialect
        if new and written(new, dialect) != new and written(name.text, dialect) == name.text:
            detail = f"The name {new} needs quotes, and what takes this list may not add them."
            self._hold(Reason.NO_SAFE_EDIT, detail, name.spot())
        exact = diff.column(name.text) == name.text or not name.text.isupper()
        item = '"' + name + '"' if exact else name
        self._add_use(name, column_query(table, item), key)

    def _add_use(self, text: Traced, query: Query, key: Relation) -> None:
        """The query stands for this text, which is then accounted for and may be edited."""
        self.used |= text.spots
        self.edited |= text.spots
        add_query(self._consumer, query, self._repo, [key])

    def _first_old(self, names: Names) -> Traced | None:
        return next((name for name in names.all if self._repo.old_words.fullmatch(name.text)), None)

    def _hold(self, reason: Reason, detail: str, spot: Spot | None) -> None:
        self._consumer.holds.append(self._repo.hold(reason, detail, spot))


def is_column_key(label: str) -> bool:
    return bool(_COLUMN_KEY.fullmatch(label)) and not HEADER_KEY.fullmatch(label)


def describes_table(label: str) -> bool:
    """Whether an argument beside a table's name may hold its columns, or conditions on them."""
    return is_column_key(label) or label == "checks" or bool(_CONDITION_KEY.fullmatch(label))


def labelled(named: Iterable[tuple[str, Value]]) -> list[tuple[Names, Pairs | None]]:
    return [found for label, value in named for found in collections_in(label, value)]
