"""Small dbt projects in real git repositories."""

from contextlib import closing, contextmanager

from remediation_defs.model.home import Home
from remediation_defs.model.settings import Settings
from remediation_defs.model.settings.sandbox import SandboxSettings
from resources.dbt.reader import describe_checkout, open_projects
from resources.dbt.session import DbtSession
from resources.engines.registry import open_sandbox
from resources.services import Services

PROFILE = """
shop:
  target: dev
  outputs:
    dev: {type: duckdb, path: shop.duckdb}
"""
BASE = {
    ".gitignore": "*.duckdb\ndata/\ndbt_packages/\n",
    "dbt_project.yml": "name: shop\nprofile: shop\n",
    "profiles.yml": PROFILE,
}


def services_for(folder, home, said=None, timeout=900, **options):
    settings = Settings(
        repositories=(describe_checkout(folder, **options),),
        sandbox=SandboxSettings(timeout_seconds=timeout),
    )
    return Services(Home(home), settings, [].append if said is None else said.append)


@contextmanager
def session_for(services):
    (project,) = open_projects(services)
    sandbox = open_sandbox([project.target], services.home, services.settings.sandbox)
    with closing(sandbox), closing(DbtSession(services, project, sandbox)) as session:
        yield project, sandbox, session


def statuses(outcomes):
    return {key.split(".")[2]: outcome.status for key, outcome in outcomes.items()}
