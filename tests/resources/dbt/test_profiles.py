import pytest

from remediation_defs.model.errors import BadInput
from resources.dbt.profiles import parsing_output
from resources.dbt.reader import describe_checkout, open_projects, open_targets
from tests.resources.dbt.projects import BASE, PROFILE, services_for
from tests.support.repos import make_repo

TEMPLATED = """
shop:
  target: "{{ env_var('SHOP_TARGET', 'dev') }}"
  outputs:
    dev:
      type: duckdb
      path: "files/{{ env_var('SHOP_FILE', 'shop') }}.duckdb"
      threads: "{{ env_var('SHOP_THREADS', '4') | as_number }}"
      schema: "{{ var('team', 'Main') | lower }}"
    prod:
      {type: postgres, host: db.example.com, user: loader, dbname: live, schema: marts,
       password: "{{ env_var('SHOP_PASSWORD') }}"}
"""


def target_of(tmp_path, files, **options):
    folder = make_repo(tmp_path / "shop", {k: v for k, v in (BASE | files).items() if v})
    return open_targets(services_for(folder, tmp_path / "home", **options))[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_only_the_chosen_target_is_rendered(tmp_path, encoding):
    profile = TEMPLATED.replace("\n", "\r\n").encode(encoding)
    target = target_of(tmp_path, {"profiles.yml": profile}, vars={"team": "Sales"})
    assert (target.name, target.database, target.schema) == ("dev", "shop", "sales")
    assert (target.output["threads"], target.output["path"]) == (4, "files/shop.duckdb")


def test_the_parser_gets_neither_password_nor_host(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "hunter2")
    target = target_of(tmp_path, {"profiles.yml": TEMPLATED}, target="prod")
    assert (target.database, target.output["password"]) == ("live", "hunter2")
    given = str(parsing_output(target))
    assert "loader" in given and "hunter2" not in given and "example.com" not in given


@pytest.mark.parametrize(
    ("variable", "folder"), [("HOME", "away/.dbt"), ("DBT_PROFILES_DIR", "away")]
)
def test_a_profile_is_found_where_dbt_looks(tmp_path, monkeypatch, variable, folder):
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / folder / "profiles.yml").write_text(PROFILE.replace("shop.duckdb", "away.duckdb"))
    monkeypatch.setenv(variable, str(tmp_path / "away"))
    assert target_of(tmp_path, {"profiles.yml": None}).database == "away"


@pytest.mark.parametrize(
    ("files", "code", "words"),
    [
        ({"dbt_project.yml": None}, "not_a_dbt_project", "has no dbt_project.yml"),
        ({"dbt_project.yml": None, "dbt/dbt_project.yml": "a: 1"}, "not_a_dbt_project", "shop/dbt"),
        ({".gitignore": "dbt_project.yml"}, "not_a_dbt_project", "Commit the project"),
        ({"dbt_project.yml": "name: [\n"}, "project_does_not_parse", "line 2"),
        ({"dbt_project.yml": "name: shop"}, "missing_profile", "names no profile"),
        ({"profiles.yml": None}, "missing_profile", "DBT_PROFILES_DIR"),
        ({"profiles.yml": PROFILE.replace("shop:", "shops:")}, "missing_profile", "mean shops"),
        ({"profiles.yml": PROFILE.replace(": dev", ": live")}, "missing_target", "one of: dev"),
        ({"profiles.yml": "shop:\n  password: 'hunter2\n"}, "bad_profile", "not valid YAML"),
        ({"profiles.yml": TEMPLATED.replace("'dev'", "'prod'")}, "missing_env_var", "SHOP_PASS"),
        (
            {"profiles.yml": PROFILE.replace("duckdb,", "teradata, database: d, schema: s,")},
            "adapter_missing",
            "teradata",
        ),
        (
            {"packages.yml": "packages: [{git: 'https://hunter2@example.com/team/tools.git'}]"},
            "missing_packages",
            "tools. Run `dbt deps`",
        ),
        ({"packages.yml": "packages: [{local: ../gone}]"}, "missing_packages", "gone"),
        (
            {"dbt_project.yml": BASE["dbt_project.yml"] + "model-paths: [../models]"},
            "outside_repository",
            "../models",
        ),
    ],
)
def test_bad_input_gets_one_message_before_dbt_starts(tmp_path, files, code, words):
    folder = make_repo(tmp_path / "shop", {k: v for k, v in (BASE | files).items() if v})
    with pytest.raises(BadInput, match=words) as caught:
        open_projects(services_for(folder, tmp_path / "home"))
    assert caught.value.code == code
    assert "hunter2" not in str(caught.value)
    assert not (tmp_path / "home").exists()


def test_a_project_outside_git_is_told_to_commit(tmp_path):
    (tmp_path / "dbt_project.yml").write_text(BASE["dbt_project.yml"])
    with pytest.raises(BadInput, match="git init"):
        describe_checkout(tmp_path)


def test_the_variables_that_the_project_names_are_allowed_except_ours(tmp_path):
    files = BASE | {
        "profiles.yml": TEMPLATED,
        "models/a.sql": "{{ env_var('REGION') }} {{ env_var('GITHUB_TOKEN', '') }}",
        "models/a.yml": 'x: "{{ env_var( \\"TIER\\") }} {{ env_var(\'DATAHUB_GMS_TOKEN\') }}"',
    }
    folder = make_repo(tmp_path / "my shop", {f"dbt/{k}": v for k, v in files.items()})
    repository = describe_checkout(folder / "dbt")
    assert (repository.name, repository.location) == ("my-shop", str(folder))
    assert (repository.dbt[0].path, repository.dbt[0].env) == ("dbt", ("REGION", "TIER"))
