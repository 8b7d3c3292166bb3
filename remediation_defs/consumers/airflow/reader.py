"""Finding the DAG files that bear on a change. Each is one consumer."""

import ast
import re
from collections.abc import Iterator

from remediation_defs.consumers.airflow.dag import Dag
from remediation_defs.consumers.airflow.data_files import ENDINGS
from remediation_defs.consumers.airflow.interpreter import follow_files
from remediation_defs.consumers.airflow.mirrored_mappings import pair_mirrored_mappings
from remediation_defs.consumers.airflow.program import Program
from remediation_defs.model.consumer import Consumer
from remediation_defs.model.values import digest_of
from remediation_defs.repair.files.scan import FileConsumer, RepoFiles, Scan, stem
from remediation_defs.repair.files.traced import HOLE, Traced
from remediation_defs.repair.files.values import Call, Pairs, parts_of, texts_in
from remediation_defs.repair.reasons import Hold, Reason
from remediation_defs.sql.names import word_pattern
from resources.catalog.urns import decode, entity_type, key_parts

_DECORATED = re.compile(r"@dag\b.*?\bdef\s+(\w+)", re.DOTALL)
_TEMPLATE = re.compile(r"""['"/]([\w-]+\.sql)['"]""")
# Tasks that start code which is not in the DAG's file.
_ELSEWHERE = re.compile(r"Docker|Kubernetes|Spark|Databricks|Ecs|SSH|Papermill|Glue|Lambda")


def read_dags(repo: RepoFiles, scan: Scan) -> None:
    program, paths = Program(repo.texts), _relevant(repo)
    follow_files(program, [path for path in paths if path.endswith(".py")])
    data = [path for path in paths if path.endswith(ENDINGS)]
    pair_mirrored_mappings(program, data, repo, scan)
    loaded = {path for facts in program.facts.values() for path in facts.files}
    for path in data:
        if program.data(path) is not None and path not in loaded:
            _as_calls(path, program)
    consumers = [_consumer(path, program, repo) for path in sorted(program.facts)]
    dags = [Dag(consumer, program, repo, scan) for consumer in consumers]
    for dag in dags:
        with dag.consumer.held_on_error():
            dag.read_calls()
    for step in (Dag.read_leftovers, Dag.read_names, Dag.finish):
        covered = {spot for dag in dags for spot in dag.covered}
        for dag in dags:
            with dag.consumer.held_on_error():
                step(dag, covered)
    for consumer in consumers:
        consumer.files = program.facts[consumer.path].files
        scan.claimed |= {path for query in consumer.queries for path, _ in query.sql.spots}
        for path in sorted(consumer.files & set(program.problems)):
            if repo.unreadable("airflow", path, program.problems[path]):
                consumer.holds.append(Hold(Reason.UNREADABLE_FILE, f"It uses {path}.", path, 1))
    scan.blind_spots += _missing_templates(repo)
    scan.consumers += [consumer for consumer in consumers if consumer.path not in program.problems]
    for path, problem in sorted(program.problems.items()):
        scan.consumers += repo.unreadable("airflow", path, problem)


def _relevant(repo: RepoFiles) -> list[str]:
    """Files that mention the change or a DAG in its lineage, and those that mention such files."""
    schemas, texts = repo.schemas, repo.texts
    flows = [flow.rpartition(".")[2] for c in repo.context.impact.consumers for flow, _ in _jobs(c)]
    words = word_pattern([*schemas.old_names, *schemas.new_names, *flows])
    fresh = {p for p, text in texts.items() if repo.table_words.search(text) or words.search(text)}
    waiting = set(repo.paths(repo.repository.airflow, ".py", *ENDINGS))
    found = (fresh | repo.first_paths) & waiting
    while fresh:
        names = word_pattern(stem(path.removesuffix("/__init__.py")) for path in fresh)
        fresh = {path for path in waiting - found if names.search(texts[path])}
        found |= fresh
    return sorted(found)


def _missing_templates(repo: RepoFiles) -> Iterator[str]:
    names = {path.rpartition("/")[2] for path in repo.texts}
    for path in repo.paths(repo.repository.airflow, ".py"):
        for name in sorted(set(_TEMPLATE.findall(repo.texts[path])) - names):
            yield f"{path} names {name}, which is in no configured folder, so it was not read."


def _as_calls(path: str, program: Program) -> None:
    """In a file that DAGs are made from, each dict holds the arguments of some call."""
    facts, value = program.facts[path], program.data(path)
    facts.named.append((stem(path), value))
    for holder in parts_of(value):
        if isinstance(holder, Pairs) and {"sql", "query", "operator"} & set(holder.by_name()):
            facts.calls.append(Call("", [], holder.by_name(), path, 0))


def _without_strings(code: str) -> str:
    """A digest of Python that stays the same when its SQL or a list of columns is edited."""
    try:
        nodes = list(ast.walk(ast.parse(code.removeprefix("\ufeff"))))
    except (SyntaxError, ValueError):
        return ""
    names = [
        getattr(node, "id", None) or getattr(node, "attr", type(node).__name__)
        for node in nodes
        if not isinstance(node, ast.Constant)
    ]
    values = [node.value for node in nodes if isinstance(node, ast.Constant)]
    return digest_of(repr((names, [each for each in values if not isinstance(each, str)])).encode())


def _consumer(path: str, program: Program, repo: RepoFiles) -> FileConsumer:
    calls = program.facts[path].calls
    given = [
        call.keywords.get("dag_id") or call.arguments[:1]
        for call in calls
        if call.name in ("DAG", "dag")
    ]
    ids = [text.text for text in texts_in(given) if HOLE not in text.text]
    ids = ids or _DECORATED.findall(repo.texts[path])
    consumer = FileConsumer("airflow", path, ids[0] if len(set(ids)) == 1 else stem(path))
    consumer.holds += program.facts[path].errors
    consumer.surroundings = _without_strings(repo.texts[path]) if path.endswith(".py") else ""
    unseen = {
        task.text
        for call in calls
        if _ELSEWHERE.search(call.name) and isinstance(task := call.keywords.get("task_id"), Traced)
    }
    for in_catalog in repo.context.impact.consumers:
        for flow, task in _jobs(in_catalog):
            ours = any(f".{flow}".endswith(f".{name}") for name in ids)
            # The catalog's copy of a task whose code we cannot see keeps a verdict of its own.
            seen = task.rpartition(".")[2] not in unseen
            if ours and seen and in_catalog not in consumer.known_as:
                consumer.known_as.append(in_catalog)
                consumer.reads |= repo.lineage(in_catalog)
    return consumer


def _jobs(consumer: Consumer) -> Iterator[tuple[str, str]]:
    """The DAG and the task of each Airflow URN. A DAG's own has no task."""
    for urn in consumer.urns or (consumer.id,):
        if entity_type(urn) in ("dataJob", "dataFlow") and "(airflow," in urn:
            flow, task = key_parts(urn) if entity_type(urn) == "dataJob" else (urn, "")
            yield decode(key_parts(flow)[1]), decode(task)
