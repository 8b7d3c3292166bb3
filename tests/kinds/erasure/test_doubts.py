"""Rows that a link reaches but that may be another's, and the subject's that no link reaches."""

import pytest

from remediation_defs.kinds.erasure import subject
from remediation_defs.kinds.erasure.intake import Intake
from remediation_defs.model.errors import BadInput
from remediation_defs.model.home import Home
from resources.services import Services
from resources.settings_file import load_settings
from tests.kinds.erasure.generated.trial import one_dbt_process, reason_for_hold
from tests.kinds.erasure.test_cases import Case

ANCHOR = "raw.users.email"


@pytest.fixture(scope="module")
def new_forum(tmp_path_factory):
    with one_dbt_process(tmp_path_factory.mktemp("dbt")):
        yield lambda: Case("forum", tmp_path_factory.mktemp("forum"))


@pytest.fixture(scope="module")
def forum(new_forum):
    case = new_forum()
    links, kept = {"raw.pets.owner_id": "raw.users.id"}, {"raw.sales": [], "raw.fees": []}
    case.plan = case.erase("ann@example.com", ANCHOR, links=links, anonymise=kept)
    return case


@pytest.mark.slow
@pytest.mark.parametrize("table", ["replies", "reactions", "deals", "visits"])
def test_a_row_that_may_be_someone_elses_stays(forum, table):
    assert forum.ids(f"raw.{table}") == [1]
    assert reason_for_hold(forum.plan, f"raw.{table}") == "other_people"


@pytest.mark.slow
def test_the_subjects_accounts_and_what_the_settings_give_them_go(forum):
    assert (forum.ids("raw.users"), forum.ids("raw.pets")) == ([8, 9, 10], [2])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "reason"),
    [
        ("lines", "link_not_followed"),
        ("sales", "kept_personal_data"),
        ("changes", "shared_rows"),
        *(
            (each, "possible_link")
            for each in ("versions", "users_archive", "hooks", "teams", "wiki")
        ),
        *((each, "") for each in ("stars", "user_groups", "pings", "clubs", "fees")),
    ],
)
def test_what_the_script_leaves_of_the_subject_is_held(forum, table, reason):
    assert reason_for_hold(forum.plan, f"raw.{table}") == reason
    (claim,) = (note for note in forum.plan.verification.notes if "no trace" in note)
    assert (f"raw.{table}" in claim) == bool(reason)


@pytest.mark.slow
def test_a_misspelt_setting_is_refused_before_a_subject_is_asked_for(forum):
    home = Home(forum.project.with_name("home"))
    settings = load_settings(home)
    erasure = settings.erasure.model_copy(update={"anonymise": {"raw.posts": ("titel",)}})
    with pytest.raises(BadInput, match="titel"):
        Intake(Services(home, settings.model_copy(update={"erasure": erasure})), ANCHOR)


@pytest.mark.slow
def test_two_people_with_one_address_are_held(new_forum):
    case = new_forum()
    plan = case.erase("home@example.com", ANCHOR)
    assert case.ids("raw.users") == [7, 8, 9, 10, 11]
    assert case.sql("select assignee_id from raw.tickets") == [(10,)]
    assert reason_for_hold(plan, "raw.users") == "other_people"


def test_any_subject_may_be_quoted_as_in_a_spreadsheet():
    lines = '"AB-12"\n"+44 7700 900123",\nQuill, Ann\n'
    assert list(subject.read_subjects(lines)) == ["AB-12", "+447700900123", "Quill, Ann"]


@pytest.mark.parametrize("line", ["7,ann@x.io", '"ann@x.io";"Ann"', "ann@x.io, bob@x.io"])
def test_an_address_among_other_values_is_refused_and_not_said_to_match_nobody(line):
    with pytest.raises(BadInput, match="Line 1: It has an address among several values"):
        subject.read_subjects(line)
