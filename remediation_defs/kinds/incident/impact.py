"""An incident's whole impact: its targets, what to rebuild, and what ran on the bad data."""

from remediation_defs.kinds.incident.bad_runs import bad_runs
from remediation_defs.kinds.incident.downstream import downstream
from remediation_defs.kinds.incident.incidents import Activation, read_incident
from remediation_defs.kinds.incident.rebuild import rebuild_steps
from remediation_defs.kinds.incident.targets import Exposure, read_targets
from remediation_defs.model.errors import RemediationError
from remediation_defs.model.stages import Impact, RunReport
from resources.dbt.reader import open_projects
from resources.services import Services


def whole_impact(services: Services, activation: Activation) -> Impact:
    """What is added to the targets is advice. No approval covers it, so no digest does."""
    incident = read_incident(services.catalog, activation.incident)
    lineage, impact = read_targets(services, incident)
    exposure, window = Exposure.of(impact), incident.window
    blind_spots, notes = [window.fault] if window.fault else [], []
    try:
        projects = open_projects(services)
    except RemediationError as error:  # a broken project must not delay the controls
        projects = ()
        blind_spots.append(f"The rebuild list has no dbt commands. {error}")
    reached = downstream(services, lineage, projects)
    runs: tuple[RunReport, ...] = ()
    if window.since is None:
        blind_spots.append(
            "Lineage shows what could have read the data, not what ran while it was wrong. "
            f"For that, run `remediate incident window {incident.urn} --since TIME`."
        )
    else:
        targets = {target.consumer for target in exposure.targets}
        runs = tuple(bad_runs(services.catalog, reached, targets, window.since, window.until))
        notes.append(str(window))
        blind_spots.append("A run that the catalog does not record is not seen.")
    if window.until is not None and activation.number > 1:
        blind_spots.append("The incident was made active again, so its end may be out of date.")
    advice = {"rebuild": rebuild_steps(services.settings, reached), "runs": runs}
    return impact.model_copy(
        update={
            "blind_spots": (*impact.blind_spots, *blind_spots),
            "notes": (*impact.notes, *notes),
            "data": exposure.model_copy(update=advice).model_dump(mode="json"),
        }
    )
