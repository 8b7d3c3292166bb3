import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pytest

from dbt_estate.setup import PACKAGE, WAREHOUSE, create_estate
from remediation_defs.model.errors import BadInput
from tests.support.needs import needs_postgres
from tests.support.repos import git, snapshot

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def estate(tmp_path_factory):
    """An estate whose first build was cut short."""
    folder = tmp_path_factory.mktemp("estate") / "démo estate"
    (folder / "shop").mkdir(parents=True)
    (folder / "shop/half_written.sql").touch()
    (folder / WAREHOUSE).write_text("half written")
    (folder / ".estate").write_text("building\n")
    create_estate(folder)
    return folder


def rows(estate, sql):
    with duckdb.connect(estate / WAREHOUSE, read_only=True) as warehouse:
        return warehouse.sql(sql).fetchall()


def dbt_build(estate, folder, *options, **environment):
    copy = shutil.copytree(estate, folder / "copy")
    done = subprocess.run(
        [sys.executable, "-m", "dbt.cli.main", "build", "--warn-error", *options],
        cwd=copy / "shop",
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout


def test_the_repository_is_one_clean_commit_with_a_fixed_identity(estate):
    assert git(estate / "shop", "status", "--porcelain", "--ignored") == ""
    assert git(estate / "shop", "log", "--format=%D %ce %ct %at") == (
        "HEAD -> main data-platform@example.com 1738432800 1738432800"
    )
    assert not (estate / "shop/half_written.sql").exists()


def test_the_warehouse_holds_history_that_a_rebuild_would_lose(estate):
    closed = "select count(dbt_valid_to) from analytics.customers_history"
    overtaken = """
        select count(*) from analytics.fct_order_intake join raw.orders using (order_id)
        where first_status <> status
    """
    assert (rows(estate, closed), rows(estate, overtaken)) == ([(3,)], [(2,)])


def test_the_mail_log_holds_an_address_in_another_letter_case(estate):
    logged = "select count(*) from raw.mail_log where message like '%CUSTOMER07@EXAMPLE.COM'"
    assert rows(estate, logged) == [(1,)]


def test_a_finished_estate_is_left_alone(estate):
    before = snapshot(estate)
    assert Path(create_estate(estate)[0].location) == estate / "shop"
    assert snapshot(estate) == before


def test_a_folder_with_someone_elses_project_is_refused(tmp_path):
    (tmp_path / "shop").mkdir()
    with pytest.raises(BadInput, match="did not make it"):
        create_estate(tmp_path, fresh=True)
    assert list(tmp_path.iterdir()) == [tmp_path / "shop"]


def test_the_shop_builds_and_passes_its_tests_on_duckdb(estate, tmp_path):
    dbt_build(estate, tmp_path)


@pytest.fixture
def postgres():
    """A server of this test's own, which listens only on a socket in a private folder."""
    programs = needs_postgres()
    pytest.importorskip("dbt.adapters.postgres")
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with TemporaryDirectory() as folder:

        def run(program, *arguments):
            subprocess.run([programs / program, *arguments], user=user, cwd=folder, check=True)

        if user:
            shutil.chown(folder, user)
        run("initdb", "--no-sync", "-A", "trust", "-E", "UTF8", "-U", "postgres", "data")
        run("pg_ctl", "-D", "data", "-l", "log", "-o", f"-F -h '' -p 5432 -k {folder}", "start")
        try:
            yield {
                "PGHOST": folder,
                "PGPORT": "5432",
                "PGUSER": "postgres",
                "PGDATABASE": "postgres",
            }
        finally:
            run("pg_ctl", "-D", "data", "-m", "immediate", "stop")


def test_the_shop_builds_and_passes_its_tests_on_postgres(estate, postgres, tmp_path):
    import psycopg2

    connection = psycopg2.connect(
        host=postgres["PGHOST"], port=5432, user="postgres", dbname="postgres"
    )
    with connection, connection.cursor() as cursor:
        for name in ("first_load.sql", "second_load.sql"):
            cursor.execute((PACKAGE / "raw" / name).read_text(encoding="utf-8"))
    connection.close()
    dbt_build(estate, tmp_path, "--target", "postgres", **postgres)
