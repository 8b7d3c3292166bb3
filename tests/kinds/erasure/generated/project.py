"""Writes a layout's dbt project, with each join in one of the ways that people write it."""

import json
import re
from dataclasses import dataclass

from tests.kinds.erasure.generated.layout import Layout, Link

JOIN_STYLES = (
    *("on", "on", "left", "on and where", "comma", "using", "cte", "subquery"),
    *("grouped", "exists", "in", "concatenated"),
)


def quoted(name):
    return name if name.islower() else f'"{name}"'


@dataclass(frozen=True)
class Model:
    materialized: str
    sql: str

    @property
    def rendered(self):
        sql = re.sub(r"{{ source\('(\w+)', '(\w+)'\) }}", r"\1.\2", self.sql)
        return re.sub(r"{{ ref\('(\w+)'\) }}", r"analytics.\1", sql)


class Project:
    def __init__(self, layout: Layout):
        self.layout, self._random = layout, layout.random
        self.models: dict[str, Model] = {}  # upstreams first; none of them stores history
        self.files = {"dbt_project.yml": "{name: shop, profile: shop}"}
        self._staged = layout.tenancy == "schemas" or "staging" in layout.features
        self._tests: dict[tuple[str, str], dict[str, list]] = {}
        for link in layout.links:
            if link.evidence == "join":
                sql = self._join(link)
                self.models[link.name] = Model(self._random.choice(["table", "view"]), sql)
            elif link.evidence == "test":
                self._test(link)
        self._history()
        for name, model in self.models.items():
            config = f"{{{{ config(materialized='{model.materialized}') }}}}"
            self.files[f"models/{name}.sql"] = f"{config}\n{model.sql}\n"
        self.files["models/schema.yml"] = json.dumps(self._properties(), indent=1)

    def _relation(self, role):
        """What a model reads for this table. A staging model is written on first use."""
        table = self.layout.tables[role]
        if not self._staged:
            return _source("raw", table.name)
        branches = []
        for schema in self.layout.schemas(table):
            stored = {r: quoted(c.name) for r, c in self.layout.stored(table).items()}
            values = {"tenant": f"'{schema}'"} | stored
            columns = ", ".join(f"{values[r]} as {self._name(role, r)}" for r in table.columns)
            branches.append(f"select {columns} from {_source(schema, table.name)}")
        self.models.setdefault(f"stg_{table.name}", Model("view", "\nunion all ".join(branches)))
        return f"{{{{ ref('stg_{table.name}') }}}}"

    def _name(self, role, column):
        """A column's name in `_relation`."""
        table = self.layout.tables[role]
        if self._staged and table.columns[column].type == "key":
            return f"{table.noun if column == 'id' else column}_id"
        return quoted(table.columns[column].name)

    def _join(self, link: Link):
        random, style = self._random, self._random.choice(JOIN_STYLES)
        child, parent = self._relation(link.child), self._relation(link.parent)
        pairs = [
            (self._name(link.child, ours), self._name(link.parent, theirs))
            for ours, theirs in self.layout.pairs(link)
        ]
        random.shuffle(pairs)
        filters = [f"c.target_type = '{link.target_type}'"] if link.target_type else []
        # This filter says nothing of whose a row is: an unpaid order is its buyer's too.
        if link.child == "orders" and random.random() < 0.25:
            filters.append("c.status = 'paid'")
        shown = [self._plain(link.parent), self._plain(link.child)]
        return _write_join(style, child, parent, pairs, filters, *shown)

    def _plain(self, role):
        columns = self.layout.tables[role].columns
        return next(r for r, c in columns.items() if c.type != "key" and r != "tenant")

    def _test(self, link: Link):
        """A relationships test names one column, also where the key has two."""
        child, parent = self.layout.tables[link.child], self.layout.tables[link.parent]
        config = {"where": f"target_type = '{link.target_type}'"} if link.target_type else {}

        def add(place, column, to, field):
            test = {"arguments": {"to": to.strip("{ }"), "field": field}, "config": config}
            tests = self._tests.setdefault(place, {}).setdefault(column, [])
            tests.append({"relationships": test})

        if self._staged and self._random.random() < 0.5:
            self._relation(link.child)
            column, key = self._name(link.child, link.column), self._name(link.parent, link.key)
            add(("", f"stg_{child.name}"), column, self._relation(link.parent), key)
            return
        for schema in self.layout.schemas(child):
            column, key = child.columns[link.column].name, quoted(parent.columns[link.key].name)
            add((schema, child.name), column, _source(schema, parent.name), key)

    def _history(self):
        tables = self.layout.tables
        if log := tables.get("order_log"):
            self.files["models/order_log.sql"] = (
                "{{ config(materialized='incremental') }}\n"
                f"{self._copy('orders', log)}\n"
                "{% if is_incremental() %} where total > (select max(total) from {{ this }})"
                "{% endif %}\n"
            )
        if history := tables.get("snapshot"):
            key = [quoted(history.columns[role].name) for role in history.identity]
            self.files["snapshots/history.sql"] = (
                f"{{% snapshot {history.name} %}}\n"
                f"{{{{ config(unique_key={key}, strategy='check', check_cols=['email']) }}}}\n"
                f"{self._copy('people', history)}\n{{% endsnapshot %}}\n"
            )

    def _copy(self, role, into):
        shared = [each for each in into.columns if each in self.layout.tables[role].columns]
        names = (f"{self._name(role, r)} as {quoted(into.columns[r].name)}" for r in shared)
        return f"select {', '.join(names)} from {self._relation(role)}"

    def _properties(self):
        def described(schema, name):
            tests = self._tests.get((schema, name), {})
            columns = [
                {"name": column, "quote": not column.islower(), "data_tests": each}
                for column, each in tests.items()
            ]
            return {"name": name} | ({"columns": columns} if columns else {})

        sources = [table for table in self.layout.tables.values() if table.form == "source"]
        return {
            "sources": [
                {"name": schema, "tables": [described(schema, table.name) for table in sources]}
                for schema in self.layout.schemas(sources[0])
            ],
            "models": [described("", name) for schema, name in self._tests if not schema],
        }


def _source(schema, name):
    return f"{{{{ source('{schema}', '{name}') }}}}"


def _write_join(style, child, parent, pairs, filters, of_parent, of_child):
    equal = [f"c.{ours} = p.{theirs}" for ours, theirs in pairs]
    ours, theirs = ([f"{a}.{pair[i]}" for pair in pairs] for i, a in enumerate("cp"))
    select = f"select p.{of_parent} as of_parent, c.{of_child} as of_child"
    filtered = f"select * from {child} c{_where(filters)}"
    on, on_all = " and ".join(equal), " and ".join(equal + filters)
    match style:
        case "on":
            return f"{select} from {child} c join {parent} p on {on_all}"
        case "left":
            return f"{select} from {parent} p left join {child} c on {on_all}"
        case "on and where":
            rest = _where(equal[1:] + filters)
            return f"{select} from {child} c join {parent} p on {equal[0]}{rest}"
        case "comma":
            return f"{select} from {child} c, {parent} p where {on_all}"
        case "cte":
            return f"with kept as ({filtered})\n{select} from kept c join {parent} p on {on}"
        case "subquery":
            return f"{select} from {parent} p join ({filtered}) c on {on}"
        case "using":
            keys = [f"key_{number}" for number in range(len(pairs))]
            left, right = (
                ", ".join(f"{column} as {key}" for column, key in zip(side, keys, strict=True))
                for side in (ours, theirs)
            )
            return (
                f"with children as (select {left}, c.{of_child} as of_child"
                f" from {child} c{_where(filters)}),\n"
                f"parents as (select {right}, p.{of_parent} as of_parent from {parent} p)\n"
                f"select of_parent, of_child from children join parents using ({', '.join(keys)})"
            )
        case "grouped":
            keys = ", ".join(ours)
            return (
                f"with counts as (select {keys}, count(*) as n from {child} c{_where(filters)}"
                f" group by {keys})\n"
                f"select p.{of_parent}, c.n from {parent} p left join counts c on {on}"
            )
        case "exists":
            inner = f"select 1 from {child} c where {on_all}"
            return f"select p.{of_parent} from {parent} p where exists ({inner})"
        case "in":
            inner = f"({', '.join(ours)}) in (select {', '.join(theirs)} from {parent} p)"
            return f"select c.{of_child} from {child} c{_where([inner, *filters])}"
        case "concatenated":
            left, right = (
                " || '-' || ".join(f"cast({column} as text)" for column in side)
                for side in (ours, theirs)
            )
            return f"{select} from {child} c join {parent} p on {left} = {right}{_where(filters)}"
    raise ValueError(style)


def _where(conditions):
    return f" where {' and '.join(conditions)}" if conditions else ""
