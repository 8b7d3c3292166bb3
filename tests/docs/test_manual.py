"""The manual's links lead somewhere, its commands exist, and the README's run."""

import re
import shlex

import pytest
import typer

from remediation_defs.cli.main import build_app
from tests.support.cli import remediate
from tests.support.duckdb_files import duckdb_target
from tests.support.needs import CHECKOUT
from tests.support.repos import make_repo

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def commands(page):
    lines = re.findall(r"^ *remediate (.*)$", page.read_text(), re.MULTILINE)
    return [shlex.split(line.split(" | ")[0], comments=True) for line in lines]


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands_are_real(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    for words in commands(page):
        command = typer.main.get_command(build_app())
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for parameter in command.params for name in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= known, words


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()

    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


@pytest.mark.slow
def test_the_readmes_commands_take_a_rename_to_its_gate(tmp_path):
    project = make_repo(
        tmp_path / "shop",
        {
            "dbt_project.yml": "name: shop\nprofile: shop\n",
            "profiles.yml": "shop: {target: a, outputs: {a: {type: duckdb, path: shop.duckdb}}}",
            "models/sources.yml": "sources: [{name: raw, tables: [{name: orders}]}]",
            "models/buyers.sql": "select user_id from {{ source('raw', 'orders') }}\n",
        },
    )
    duckdb_target(project, "create schema raw; create table raw.orders as select 1 as user_id")
    values, printed = {"~/code/shop": project, "NAME": "analytics"}, {}

    for words in commands(PAGES[0]):
        result = remediate(tmp_path / "home", *(values.get(word, word) for word in words))
        printed[words[0]] = result.stdout
        if found := re.search(r"remediate approve (\S+) --digest (\w+)", result.stdout):
            values |= {"ID": found[1], "DIGEST": found[2]}

    assert "+select customer_id as user_id" in printed["diff"]
    assert "git fetch" in printed["approve"]
    assert "PREPARED" in printed["settle"]
