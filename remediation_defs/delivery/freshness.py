"""Whether the files that a plan read are still as it saw or predicted them."""

from remediation_defs.delivery.merge_status import made_edits
from remediation_defs.model.plan import Plan
from remediation_defs.model.values import digest_of
from resources.git.checkout import pin, read_files
from resources.services import Services


def stale_files(services: Services, plan: Plan) -> tuple[str, ...]:
    """A sentence for each committed file that has its planned content neither before nor after."""
    verification = plan.verification
    configured = {repository.name: repository for repository in services.settings.repositories}
    stale = []
    for name in sorted({*verification.files_read, *(p.repository for p in verification.patches)}):
        if name not in configured:
            stale.append(f"The repository {name} is no longer configured.")
            continue
        hashes = verification.files_read.get(name, {})
        patches = {patch.path: patch for patch in verification.patches if patch.repository == name}
        paths = sorted({*hashes, *patches})
        commit = pin(services.home, configured[name]).commit
        files = read_files(services.home, configured[name], commit, paths) if paths else {}
        for path in paths:
            content = files.get(path)
            if content is not None and digest_of(content) == hashes.get(path):
                continue
            # Any of its edits may have been made: consumers that share a file merge apart.
            if path not in patches or made_edits(content, patches[path]) is None:
                stale.append(f"{path} in {name} {'is gone' if content is None else 'has changed'}.")
    return tuple(stale)
