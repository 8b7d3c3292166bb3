"""Whatever a release offered to programs is still offered."""

import inspect
import json
import pkgutil
import re
from pathlib import Path

import pytest

from tests.compatibility import interface

RELEASES = sorted(Path(__file__).parent.glob("interface_*.json"))
TODAY = {
    "commands": interface.commands,
    "dagster": interface.dagster_names,
    "settings": interface.settings,
    "json": interface.json_keys,
    "codes": interface.codes_in_source,
}


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text())


@pytest.mark.parametrize("part", TODAY)
def test_nothing_has_gone(released, part):
    assert released[part]
    assert set(released[part]) - set(TODAY[part]()) == set()


def test_no_released_command_requires_more(released):
    added = set(interface.required_parameters()) - set(released["required"])

    assert [each for each in added if re.split(" [-<]", each)[0] in released["commands"]] == []


def test_public_python_names_import_and_take_the_same_arguments(released):
    for entry in released["python"]:
        name, position, parameter = re.fullmatch(r"([^(]+)(?:\((\d+): (\w+)\))?", entry).groups()
        value = pkgutil.resolve_name(name)
        if parameter:
            assert list(inspect.signature(value).parameters)[int(position)] == parameter, entry
