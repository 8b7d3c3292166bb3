"""Running the code as it is on the final schema, whatever has been decided about it."""

from collections.abc import Iterator

from remediation_defs.consumers.dbt.changed_tables import ChangedTables
from remediation_defs.consumers.dbt.clones import Clones, change_table
from remediation_defs.consumers.dbt.graph import DbtResource, Graph
from remediation_defs.consumers.dbt.runner import Runner, brief
from remediation_defs.repair.draft import Upstream
from resources.dbt.project import Outcome


def failures_on_final_schema(
    graph: Graph, runner: Runner, clones: Clones, changed: ChangedTables, upstream: Upstream
) -> Iterator[tuple[DbtResource, str]]:
    """What `dbt build` would fail on downstream of the change, with dbt's message.

    A node that fails in the same way without the change is left out, since the sandbox may lack
    something that it needs.
    """
    reached = [graph.resources[key] for key in changed.downstream]
    built = [each for each in reached if each.built and each.node.materialized != "ephemeral"]
    tests = [each for each in reached if each.kind in ("test", "unit_test")]
    tables = {each.relation for each in reached if each.built}
    clones.build({key for each in reached for key in graph.reads[each.key]} - tables)
    clone = clones.before.fork("final")
    for key, diff in changed.roots.items():
        if not graph.builder(key):
            change_table(clone, diff, "")
    for resource in built:
        assert resource.node.relation
        clone.drop(resource.node.relation)
    runner.restore()
    functions = [each for each in reached if each.kind == "function"]
    outcomes = runner.build(clone, graph, [*functions, *built])
    for function in (each for each in functions if _failed(outcomes[each.key])):
        yield function, brief(outcomes[function.key].message)
    unbuilt = {each.relation for each in built if not outcomes[each.key].ok}
    tests = [each for each in tests if unbuilt.isdisjoint(graph.upstream(graph.reads[each.key]))]
    for project in {each.project for each in tests}:
        ids = {each.node.unique_id: each.key for each in tests if each.project is project}
        ran = runner.test(clone, project, ids)
        outcomes |= {key: ran[unique_id] for unique_id, key in ids.items()}

    for resource in (each for each in built if _failed(outcomes[each.key])):
        assert resource.relation
        clones.build([resource.relation])
        message = brief(outcomes[resource.key].message)
        if message != clones.failures.get(resource.relation):
            yield resource, message
    failing = [each for each in tests if _failed(outcomes[each.key])]
    clones.build(key for each in failing for key in graph.reads[each.key])
    today = clones.test(failing, upstream)
    for test in failing:
        if outcomes[test.key].status != today[test.key].status:
            yield test, brief(outcomes[test.key].message or outcomes[test.key].status)


def _failed(outcome: Outcome) -> bool:
    return outcome.status in ("error", "fail", "partial success")
