"""Code that has begun to read the changed data since a plan was made."""

from collections.abc import Collection, Sequence

from remediation_defs.model.change import SchemaChange
from remediation_defs.model.consumer import Verdict
from remediation_defs.model.plan import Plan
from remediation_defs.model.relation import Relation
from remediation_defs.operations.relations import changed_columns
from resources.dbt.project import Project
from resources.dbt.reader import open_projects
from resources.git.checkout import pin
from resources.services import Services


def new_code_readers(services: Services, plan: Plan) -> tuple[str, ...]:
    """A sentence for each dbt node that now reads a relation whose columns the plan changes."""
    commits = {r.name: pin(services.home, r).commit for r in services.settings.repositories}
    if commits == plan.impact.commits:
        return ()
    roots = changed_columns(SchemaChange.model_validate(plan.request.body))
    findings = plan.verification.findings
    changing = {f.consumer.id for f in findings if f.outputs or f.verdict is Verdict.HELD}
    earlier = open_projects(services, plan.impact.commits, compiled=False)
    then = {*_readers(earlier, roots, changing), *(finding.consumer.id for finding in findings)}
    now = _readers(open_projects(services, commits), roots, changing)
    ours = {
        (patch.repository, patch.path)
        for patch in plan.verification.patches
        if patch.before is None
    }
    return tuple(
        f"{name} has begun to read the changed data."
        for key, (name, place) in sorted(now.items())
        if key not in then and place not in ours
    )


def _readers(
    projects: Sequence[Project], roots: Collection[Relation], changing: Collection[str]
) -> dict[str, tuple[str, tuple[str, str]]]:
    """By key: the node's name, and its repository and path."""
    from remediation_defs.consumers.dbt.graph import Graph

    graph = Graph(projects, "", roots)  # With no engine, letter case is ignored, which finds more.
    built = (graph.resources[key].relation for key in changing if key in graph.resources)
    return {
        resource.key: (
            resource.node.name,
            (project.repository, project.in_repository(resource.node.path)),
        )
        for relation in (*map(graph.key, roots), *filter(None, built))
        for resource in graph.readers.get(relation, ())
        if not resource.generic
        and resource.kind != "unit_test"
        and (project := resource.project.parsed)
    }
