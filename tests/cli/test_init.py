import pytest

from remediation_defs.model.home import Home
from resources.settings_file import load_settings
from tests.support.cli import remediate
from tests.support.repos import make_repo

pytestmark = pytest.mark.slow
PROFILE = """\
shop:
  target: dev
  outputs:
    dev: {type: duckdb, path: dev.duckdb}
    prod: {type: duckdb, path: prod.duckdb}
"""


def project(name, folder="", model="select 1 as id"):
    return {
        f"{folder}dbt_project.yml": f"name: {name}\nprofile: shop\n",
        f"{folder}profiles.yml": PROFILE,
        f"{folder}models/{name}_ids.sql": model,
    }


def test_with_no_project_it_makes_an_empty_home(tmp_path):
    assert remediate(tmp_path / "home", "init", "--json").json["repositories"] == []
    assert remediate(tmp_path / "home", "list", "--json").json == {"migrations": []}


def test_running_it_again_adds_projects_and_keeps_the_users_edits(tmp_path):
    home = Home(tmp_path / "home")
    first = make_repo(tmp_path / "a/shop", project("sales", "sales/") | project("ops", "ops/"))
    second = make_repo(tmp_path / "b/shop", project("ads"))
    options = ("--target", "prod", "--vars", "{since: 2020-01-01}", "--env", "TIER")
    remediate(home.root, "init", "--dbt", "sales", *options, cwd=first)
    text = home.settings_file.read_text().replace("name: shop", "name: Shop  # ours")
    home.settings_file.write_text(text + "namespace: acme  # agreed\n")
    folders = (first / "sales", first / "ops", second)
    remediate(home.root, "init", *(word for folder in folders for word in ("--dbt", folder)))
    settings = load_settings(home)
    paths = {r.name: [each.path for each in r.dbt] for r in settings.repositories}
    assert paths == {"Shop": ["sales", "ops"], "shop-2": ["."]}
    sales = settings.repositories[0].dbt[0]
    assert (sales.target, sales.vars, sales.env) == ("prod", {"since": "2020-01-01"}, ("TIER",))
    assert all(comment in home.settings_file.read_text() for comment in ("# ours", "# agreed"))


def test_a_project_that_does_not_parse_leaves_no_configuration(tmp_path):
    repo = make_repo(tmp_path / "shop", project("sales", model="{{ ref('nothing') }}"))
    assert "nothing" in remediate(tmp_path / "home", "init", "--dbt", repo, expect=2).stderr
    assert not Home(tmp_path / "home").settings_file.exists()
