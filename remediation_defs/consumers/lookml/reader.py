"""Each view, explore and datagroup is a consumer, with a query for each piece of its SQL."""

import re
from collections.abc import Iterator

from remediation_defs.consumers.lookml.project import Definition, Project
from remediation_defs.consumers.lookml.sql import FIELDS, Aliases, Writer
from remediation_defs.consumers.lookml.syntax import Block, parse
from remediation_defs.repair.files.scan import FileConsumer, RepoFiles, Scan, Unreadable
from remediation_defs.repair.files.statements import selecting
from remediation_defs.repair.files.traced import Mode, Traced, joined
from resources.catalog.urns import dataset_key

_STATEMENTS = ("sql", "sql_trigger_value", "sql_trigger", "sql_create", "sql_step")
_COUNT = "select count(*) as item from "
_CONDITIONS = ("sql_on", "sql_where", "sql_always_where", "sql_always_having")


def read_lookml(repo: RepoFiles, scan: Scan) -> None:
    files = []
    for path in repo.paths([*repo.repository.lookml, "manifest.lkml"], ".lkml"):
        try:
            files.append(parse(path, repo.texts[path]))
        except Unreadable as error:
            scan.consumers += repo.unreadable("lookml", path, error)
    project = Project(files)

    def writer(kind: str, path: str, name: str) -> Writer:
        consumer = FileConsumer("lookml", path, name if kind == "view" else f"{kind}:{name}")
        _find_in_catalog(consumer, kind, name, repo)
        scan.consumers.append(consumer)
        return Writer(consumer, project, repo)

    for view in project.all("view"):
        has_table = view.final.value("sql_table_name") or view.final.children("derived_table")
        if has_table or not _abstract(view):
            _read_view(view, writer("view", view.path, view.name), project)
    for explore in project.all("explore"):
        if not _abstract(explore):
            _read_explore(explore, writer("explore", explore.path, explore.name), project)
    for block in project.blocks:
        if block.kind == "datagroup":
            _read_statements(block, "", {}, writer("datagroup", block.path, block.name))


def _abstract(definition: Definition) -> bool:
    """`extension: required` is not inherited, so only its own declaration counts."""
    required = definition.stages[0].value("extension")
    inherited = (parent.final.value("extension") for parent in definition.parents)
    return required is not None and required not in inherited


def _find_in_catalog(consumer: FileConsumer, kind: str, name: str, repo: RepoFiles) -> None:
    model = consumer.path.rpartition("/")[2].partition(".model.")
    prefix = rf"(?:.*\.)?{re.escape(model[0])}" if kind == "explore" and model[1] else ".*"
    pattern = re.compile(rf"{prefix}\.{kind}\.(?:.*\.)?{re.escape(name)}", re.IGNORECASE)
    for in_catalog in repo.context.impact.consumers:
        keys = filter(None, map(dataset_key, in_catalog.urns or (in_catalog.id,)))
        if any(key.platform == "looker" and pattern.fullmatch(key.name) for key in keys):
            consumer.known_as.append(in_catalog)
            consumer.reads |= repo.lineage(in_catalog) if kind == "view" else set()


def _read_view(view: Definition, writer: Writer, project: Project) -> None:
    for stage in view.stages:
        views = {view.name: stage}
        writer.consumer.files |= {block.path for block in stage.walk()}
        for derived in stage.children("derived_table"):
            _read_statements(derived, view.name, views, writer)
            for native in derived.children("explore_source"):
                explore = project.find("explore", native.name, view.path)
                writer.consumer.needs += [explore.key] if explore else []
        tables = writer.tables(stage)
        for table in tables if not stage.children("derived_table") else ():
            writer.add(_COUNT + table, fragment=False)
        for label, sql in _field_sql(stage, writer):
            for text in writer.texts(sql, view.name, views):
                others = _named_directly(text, view, writer, project)
                if others or not stage.children("derived_table") or "select" in text.text.lower():
                    for table in tables:
                        source = joined([table + f"\nas {writer.alias(view.name)}", *others], ", ")
                        writer.add(selecting(text, source), fragment=True, label=label)


def _field_sql(view: Block, writer: Writer) -> Iterator[tuple[str, Traced]]:
    for field in view.children(*FIELDS):
        if sql := writer.field_sql(field):
            yield field.name, sql
        for block in field.walk():
            keys = (
                k for k in block.values if k.startswith("sql_") or (k == "sql" and block != field)
            )
            yield from (
                (f"{field.name}.{key}", value) for key in keys for value in block.values[key][-1:]
            )


def _named_directly(sql: Traced, own: Definition, writer: Writer, project: Project) -> list[Traced]:
    """Other views whose columns a field names as `view.column`, past their fields."""
    names = dict.fromkeys(re.findall(r"(?<![\w.'])(\w+)\.[\w\"]", sql.text))
    views = (project.find("view", name, own.path) for name in names if name != own.name)
    return [_source(view.final, view.name, writer) for view in views if view]


def _read_statements(block: Block, own: str, views: Aliases, writer: Writer) -> None:
    inner = (b for b in block.walk() if b.kind != "derived_column")
    for key, sql in ((k, v) for b in inner for k in _STATEMENTS for v in b.values.get(k, ())):
        for text in writer.texts(sql, own, views):
            writer.add(text, fragment=False, nameless="trigger" in key, label=key)


def _read_explore(explore: Definition, writer: Writer, project: Project) -> None:
    for stage in explore.stages:
        inherited = explore.parents[-1].name if explore.parents else explore.name
        base = stage.word("view_name") or explore.name
        names = {base: stage.word("from") or stage.word("view_name") or inherited}
        names |= {join.name: join.word("from") or join.name for join in stage.children("join")}
        found = {alias: project.find("view", name, explore.path) for alias, name in names.items()}
        writer.consumer.needs += [view.key for view in found.values() if view]
        views = {alias: view.final for alias, view in found.items() if view}
        for block in (stage, *stage.children("join")):
            own = base if block is stage else block.name
            if own in views and (table := block.value("sql_table_name")):
                views[own] = views[own].overlaid(
                    Block("view", views[own].name, block.path, 0, {"sql_table_name": [table]})
                )
                _read_moved_view(views[own], own, writer)
        for block in (stage, *stage.children("join")):
            _read_conditions(block, base, views, writer)


def _read_moved_view(view: Block, alias: str, writer: Writer) -> None:
    """An explore may put another table under a view's fields."""
    for table in writer.tables(view):
        writer.add(_COUNT + table, fragment=False)
        source = table + f"\nas {writer.alias(alias)}"
        for label, sql in _field_sql(view, writer):
            for text in writer.texts(sql, alias, {alias: view}):
                writer.add(selecting(text, source), fragment=True, label=f"{alias}.{label}")


def _read_conditions(block: Block, base: str, views: Aliases, writer: Writer) -> None:
    own = block.name if block.kind == "join" else base
    for key in (*_CONDITIONS, "sql"):
        for text in writer.texts(sql, own, views) if (sql := block.value(key)) else ():
            named = [a for a in views if re.search(rf'(?i)(?<![\w.]){a}"?\.', text.text)]
            # A bare column may be any view's, and a join's own SQL names its table itself.
            aliases = [a for a in dict.fromkeys([*named, own]) if a in views]
            aliases = aliases if named else list(views)
            aliases = [a for a in aliases if a != own] if key == "sql" else aliases
            sources = [_source(views[alias], alias, writer) for alias in aliases]
            if not sources:
                continue
            tables = joined(sources, " cross join ")
            if key == "sql_always_having":
                writer.add(selecting(text, tables), fragment=True, label=f"{own}.{key}")
            else:
                link = "\n" if key == "sql" else " where "
                writer.add(_COUNT + tables + link + text, fragment=True, label=f"{own}.{key}")


def _source(view: Block, alias: str, writer: Writer) -> Traced:
    return writer.tables(view)[0].marked(Mode.BORROWED) + f"\nas {writer.alias(alias)}"
