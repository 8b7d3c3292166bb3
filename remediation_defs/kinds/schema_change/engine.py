"""One schema change, worked out on a workbench: first the candidates, then their proof."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from remediation_defs.consumers.dbt.draft import Draft, Rejected, Repair
from remediation_defs.consumers.dbt.findings import files_read, findings_of, patches_of
from remediation_defs.consumers.dbt.verify import check_draft, verify_draft
from remediation_defs.consumers.dbt.walk import Walk
from remediation_defs.consumers.dbt.workbench import Workbench
from remediation_defs.kinds.schema_change.rollout import choose_rollout, plan_steps
from remediation_defs.model.change import SchemaChange
from remediation_defs.model.consumer import Finding, Verdict
from remediation_defs.model.errors import BadInput
from remediation_defs.model.relation import Relation
from remediation_defs.model.stages import Preparation, Step, Verification
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.repair.context import RepairContext
from resources.dbt.project import Project
from resources.dbt.reader import open_projects
from resources.engines.ddl import failures
from resources.engines.interface import Sandbox
from resources.git.checkout import read_files
from resources.services import Services

_HELD_FIRST = "First have each held consumer mended or answered: the steps below may break it."


class Engine:
    """Its results depend only on the pinned commits and the warehouse's rows."""

    def __init__(
        self, services: Services, projects: Sequence[Project], request: SchemaChange
    ) -> None:
        self.bench = Workbench(services, projects, request)
        self.walk = Walk(self.bench)

    def close(self) -> None:
        self.bench.close()

    @cached_property
    def candidates(self) -> Draft:
        self.bench.services.progress("Reading the code of each consumer")
        return self.walk.draft(Rejected())

    @cached_property
    def proved(self) -> Draft:
        return verify_draft(self.bench, self.walk, self.candidates)

    @property
    def diffs(self) -> dict[Relation, TableDiff]:
        return self.proved.diffs(self.bench.graph, self.bench.roots)

    def preparation(self) -> Preparation:
        bench, draft = self.bench, self.candidates
        return Preparation(findings=findings_of(bench, draft), patches=patches_of(bench, draft))

    def verification(self) -> Verification:
        """Of the dbt projects alone, and without steps."""
        bench, draft = self.bench, self.proved
        return Verification(
            findings=findings_of(bench, draft),
            patches=patches_of(bench, draft),
            files_read=files_read(bench, draft),
            rollout=choose_rollout(bench),
            blind_spots=self._blind_spots(),
            notes=self._notes(),
        )

    def with_steps(self, verification: Verification) -> Verification:
        patched = {
            key for p in verification.patches for splice in p.splices for key in splice.consumers
        }
        order = tuple(f.consumer.id for f in verification.findings if f.consumer.id in patched)
        steps = plan_steps(self.bench, self.walk, self.proved, choose_rollout(self.bench), order)
        notes = (
            *verification.notes,
            *(f"The producer's DDL needs work. {f}" for f in failures(steps)),
        )
        if any(finding.verdict is Verdict.HELD for finding in verification.findings):
            steps = (Step(name="answer", description=_HELD_FIRST), *steps)
        return verification.model_copy(update={"steps": steps, "notes": notes})

    def context(self) -> RepairContext:
        bench, draft, graph = self.bench, self.proved, self.bench.graph
        resources = [graph.resources[key] for key in draft.repairs]
        built = {m.relation: m.key for m in resources if m.built and m.relation}
        held = {r for r, key in built.items() if draft.repairs[key].hold and r not in bench.roots}

        def stage(relations: Collection[Relation]) -> Sandbox:
            bench.build_today(set(relations))
            return bench.clones.after(self.diffs, draft.queries(graph))

        schemas = bench.schemas(graph.projects[0].parsed, self.diffs)
        return RepairContext(schemas, built, frozenset(held), bench.request.tolerance, stage)

    def recheck(self, commits: Mapping[str, str], decided: Collection[Finding]) -> tuple[str, ...]:
        """Build the files that the plan rests on as they are at these commits, and compare."""
        bench, draft = self.bench, self.proved
        pinned = {
            project.parsed.repository: project.parsed.commit for project in bench.graph.projects
        }
        try:
            later = open_projects(bench.services, {**pinned, **commits})
        except BadInput as error:
            return (error.message,)
        files = {
            project: self._files_at(parsed)
            for project in bench.graph.projects
            for parsed in later
            if (parsed.repository, parsed.folder)
            == (project.parsed.repository, project.parsed.folder)
        }
        answered = {finding.consumer.id for finding in decided if finding.verdict is Verdict.HELD}
        # Rows are not pinned, so a consumer that the plan cleared may be held by now.
        problems = {k: e.hold for k, e in draft.repairs.items() if e.hold and k not in answered}
        repairs = dict(draft.repairs)
        while not problems:
            _, failures = check_draft(bench, self.walk, replace(draft, repairs=repairs), files)
            excused = {key: hold for key, hold in failures.items() if key in answered}
            if not excused:
                problems = failures
                break
            # A failure stops the later checks, so go again without those that an owner answers for.
            answered -= excused.keys()
            repairs |= {key: Repair(hold.reason, hold) for key, hold in excused.items()}
        resources = bench.graph.resources
        return tuple(f"{resources[key].node.name}: {hold.detail}" for key, hold in problems.items())

    def _files_at(self, project: Project) -> dict[str, str]:
        """What the plan read or wrote, and the macros, which a reviewer's edit may call."""
        bench, name, prefix = (
            self.bench,
            project.repository,
            project.folder and f"{project.folder}/",
        )
        paths = {*files_read(bench, self.proved).get(name, ())}
        paths.update(
            patch.path for patch in patches_of(bench, self.proved) if patch.repository == name
        )
        macros = (macro for macro in project.macros.values() if macro.package == project.name)
        paths.update(project.in_repository(macro.path) for macro in macros)
        own = sorted(path for path in paths if path.startswith(prefix))
        repository = bench.services.settings.repository(name)
        found = read_files(bench.services.home, repository, project.commit, own) if own else {}
        return {
            path.removeprefix(prefix): data.decode(errors="replace") for path, data in found.items()
        }

    def _blind_spots(self) -> tuple[str, ...]:
        targets = sorted(
            {
                f"{project.parsed.name} ({project.parsed.target.name})"
                for project in self.bench.graph.projects
            }
        )
        return (
            f"dbt code was built for one target and its vars: {', '.join(targets)}. Other Jinja "
            "branches were rendered and bound, but not run.",
            "A table whose name comes from a query, or is pieced together in Jinja, may be missed.",
            "Functions stored in the warehouse were judged by the names in them, and not run.",
        )

    def _notes(self) -> tuple[str, ...]:
        bench, request = self.bench, self.bench.request
        notes = [*bench.sandbox.notes, *bench.runner.notes, *bench.clones.notes]
        for key, status in bench.statuses.items():
            if status.lost:
                notes.append(
                    f"The earlier values of {', '.join(status.lost)} are gone. The comparison "
                    "starts from what is left, and cannot show what the change itself altered."
                )
            else:
                notes += map(str, bench.conversions[key])
        if request.tolerance:
            notes.append(f"Numbers that move by at most {request.tolerance:g} count as the same.")
        return tuple(notes)
