"""Patterns, masks, the censor, the vault and the allow-list."""

import sqlite3
import stat
from types import SimpleNamespace

import duckdb
import pytest
import sqlglot

from remediation_defs.kinds.erasure import subject
from remediation_defs.kinds.erasure.secrecy import Censor
from remediation_defs.kinds.erasure.statements import ensure_allowed
from remediation_defs.model.errors import BadInput, Failure
from remediation_defs.model.home import Home
from remediation_defs.model.settings import Settings
from resources.engines.interface import SqlError
from resources.services import Services
from resources.vault import KEY_FILE, KEY_VARIABLE, Vault
from tests.kinds.erasure.driver import files_with
from tests.support.postgres import source_cluster

ANN = "ann@example.com"
UUID = "7c9e6679-7425-40de-944b-e07fc1f90ae7"
WITHIN = [
    (ANN, "To: <ANN@Example.com>.", "To: <erased>."),
    (ANN, "Sent to ann@example.com.", "Sent to erased."),
    (ANN, "'ann@example.com'", "'erased'"),
    (ANN, r'{"to":"x\nann@example.com"}', r'{"to":"x\nerased"}'),
    (ANN, "/u?mail=ann%40example.com&a=1", "/u?mail=erased&a=1"),
    (ANN, "宛先ann@example.com様", "宛先erased様"),
    (ANN, "joann@example.com jo.ann@example.com jo_ann@example.com", None),
    (ANN, "ann@example.com.au ann@example.community annXexample.com ann@exampleXcom", None),
    ("brien@example.com", "o'brien@example.com", None),
    ("o'brien@example.com", "values ('O''Brien@example.com')", "values ('erased')"),
    ("zoë@example.com", "ZOË@EXAMPLE.COM", "erased"),
    ("zoë@example.com", "zoe\u0308@example.com", "erased"),
    ("zoë@example.com", r'"zo\u00EB@example.com"', '"erased"'),
    ("zoë@example.com", "zoe@example.com", None),
    (".*@example.com", "ann@example.com", None),
    ("%_@example.com", "ann@example.com", None),
    ("cus_8f3k2a", "id=cus_8f3k2a. cus_8f3k2ab", "id=erased. cus_8f3k2ab"),
    (ANN, "where email='ann@example.com' -- x", "where email='erased' -- x"),
    (ANN, "{ann@example.com,b@x.io;ann@example.com}", "{erased,b@x.io;erased}"),
    (ANN, "ok user=ann@example.com- or To%3Dann%40example.com", "ok user=erased- or To%3Derased"),
    (ANN, "https://x.io/users/ann@example.com/1", "https://x.io/users/erased/1"),
    (ANN, r"%3Cann@example.com \u003cann@example.com", r"%3Cerased \u003cerased"),
    (ANN, "việann@example.com", None),
    (UUID, f"order-{UUID.upper()}.pdf", "order-erased.pdf"),
    ("+44 20 7946 0958", "tel:+442079460958, +44 (20) 7946-0958", "tel:erased, erased"),
    ("+44 20 7946 0958", "+44 20 7946 09581", None),
]
# Each may be the subject's or someone else's, so it is reported and never masked.
DOUBTFUL = [
    *((ANN, f"From jo{sign}ann@example.com") for sign in "!#$%&'*+-/=?^_`{|}~.\u2019"),
    *((ANN, f"{sign}ann@example.com") for sign in "_-+*"),
    *((ANN, f"ann@example.com{rest}") for rest in ("-op.uk", "--op.uk", ".au", "-based")),
    *((ANN, f"o{sign}ann@example.com") for sign in ("%2B", "%27", r"\u0027", r"\'", "&#39;")),
    ("tanya@example.com", r'"to\tanya@example.com"'),
    *(("AB123456", text) for text in ("AB123456-2", "X_AB123456", "ab123456@example.com")),
]
WHOLE = [(" Ann @Example.com\u00a0", True), ("joann@example.com", False), (f"{ANN}, b", False)]


@pytest.fixture(scope="module", params=["duckdb", pytest.param("postgres", marks=pytest.mark.slow)])
def replace(request):
    """The engine's own regular expressions. The PostgreSQL here has the C locale."""
    if request.param == "duckdb":
        sql = "select regexp_replace(?, ?, ?, 'g')"
        yield lambda *values: duckdb.connect().execute(sql, values).fetchone()[0]
        return
    from resources.engines.postgres.server import ADMIN, connect

    with source_cluster() as cluster:
        cursor = connect(cluster.socket, "template1", ADMIN).cursor()

        def run(*values):
            cursor.execute("select regexp_replace(%s, %s, %s, 'g')", values)
            return cursor.fetchone()[0]

        yield run
        cursor.connection.close()


@pytest.mark.parametrize(("value", "text", "masked"), WITHIN)
def test_text_loses_the_identifier_and_keeps_its_neighbours(replace, value, text, masked):
    assert replace(text, subject.within([value]), subject.REPLACEMENT) == (masked or text)


@pytest.mark.parametrize(("value", "text"), DOUBTFUL)
def test_what_may_be_someone_elses_is_found_and_never_masked(replace, value, text):
    assert replace(text, subject.within([value]), subject.REPLACEMENT) == text
    assert replace(text, subject.near([value]), "") != text


@pytest.mark.parametrize(("text", "matches"), WHOLE)
def test_a_whole_address_ignores_only_case_and_spaces(replace, text, matches):
    assert (replace(text, subject.whole([ANN]), "") == "") is matches


def test_no_identifiers_match_nothing(replace):
    assert replace("a $a", subject.within([]), subject.REPLACEMENT) == "a $a"


@pytest.mark.parametrize("typed", ["", " \r\n", "a@example.com\nb@example.com", "a\0", "a" * 400])
def test_an_empty_or_odd_subject_is_bad_input(typed):
    with pytest.raises(BadInput):
        subject.normalise(typed)


def test_only_addresses_and_phone_numbers_lose_their_spelling():
    assert subject.normalise("+44 (20) 7946-0958") == "+442079460958"
    assert subject.normalise(" ZOE\u0308 @Example.com\r\n") == "zoë@example.com"
    assert subject.normalise(" AbC 1\n") == "AbC 1"
    assert (subject.mask(ANN), subject.mask("1007")) == ("a***@e***", "***")


@pytest.mark.parametrize(
    "error",
    [
        SqlError("sql_error", "Conversion Error: Could not convert string 'NN@exampl' to INT32"),
        SqlError("sql_error", 'Violates foreign key constraint because key "id: 1007" is used'),
        SqlError("sql_error", "null value in column\nFailing row contains (1007, Ann, Leeds)."),
        Failure("other", "It failed on ANN@example.com, 1007."),
        KeyError(ANN),
    ],
)
def test_an_error_leaves_without_an_identifier_or_a_chain(error):
    censor = Censor()
    censor.hide([ANN, "1007"])

    def work():
        raise error

    with pytest.raises(Failure) as caught:
        censor.guard(work)
    assert not any(part in str(caught.value).lower() for part in ("exampl", "1007", "leeds"))
    assert caught.value.__context__ is caught.value.__cause__ is None


@pytest.mark.parametrize(
    "sql",
    [
        'DELETE FROM "t"',
        'DROP TABLE "t"',
        """DELETE FROM "t" WHERE "a" = 'ann'""",
        'DELETE FROM t WHERE "a" = $1',
        'DELETE FROM "t" WHERE "a" = (SELECT $1)',
        'UPDATE "t" SET "a" = shout("a") WHERE "a" = $1',
    ],
)
def test_the_allow_list_refuses_anything_else(sql):
    ensure_allowed(sqlglot.parse_one('DELETE FROM "t" WHERE "a" = $1', dialect="postgres"))
    with pytest.raises(ValueError, match="not"):
        ensure_allowed(sqlglot.parse_one(sql, dialect="postgres"))


def test_the_vault_encrypts_and_destroys_while_the_ledger_stays_open(tmp_path):
    services = Services(Home(tmp_path), Settings())
    vault = Vault(services.home, services.ledger.values)
    vault.put("handle", [ANN])
    token = services.ledger.values.get("vault", ["handle"])["handle"]
    assert Vault(services.home, services.ledger.values).get("handle") == [ANN]
    assert stat.S_IMODE((tmp_path / KEY_FILE).stat().st_mode) == 0o600
    assert files_with(tmp_path, token) and not files_with(tmp_path, ANN)
    vault.destroy(["handle"])
    assert vault.get("handle") is None and not files_with(tmp_path, token)


def test_the_vault_tries_again_while_the_ledgers_log_is_busy(tmp_path, monkeypatch):
    services = Services(Home(tmp_path), Settings())
    vault = Vault(services.home, services.ledger.values)
    vault.put("handle", [ANN])
    token = services.ledger.values.get("vault", ["handle"])["handle"]
    reader = sqlite3.connect(services.home.ledger_file)
    reader.execute("begin")
    reader.execute("select * from sqlite_master").fetchall()
    # The checkpoint does not wait, and the reader leaves during the first pause.
    impatient = SimpleNamespace(connect=lambda path, timeout: sqlite3.connect(path, timeout=0))
    clock = SimpleNamespace(monotonic=lambda: 0, sleep=lambda seconds: reader.rollback())
    monkeypatch.setattr("resources.vault.sqlite3", impatient)
    monkeypatch.setattr("resources.vault.time", clock)
    vault.destroy(["handle"])
    assert not files_with(tmp_path, token)
    reader.close()


def test_a_key_from_the_environment_is_checked_and_never_written(tmp_path, monkeypatch):
    services = Services(Home(tmp_path), Settings())
    for key, code in (
        ("short", "weak_key"),
        ("k" * 32, ""),
        ("x" * 32, "wrong_key"),
        ("", "wrong_key"),
    ):
        monkeypatch.setenv(KEY_VARIABLE, key)
        if not code:
            assert Vault(services.home, services.ledger.values).fingerprint(ANN) != Vault(
                services.home, services.ledger.values
            ).fingerprint("b")
            continue
        with pytest.raises(BadInput) as caught:
            Vault(services.home, services.ledger.values).fingerprint(ANN)
        assert caught.value.code == code
    assert not (tmp_path / KEY_FILE).exists() and not files_with(tmp_path, "k" * 32)


def test_the_patterns_of_the_largest_request_fit_the_engine(replace):
    numbers = range(100, 100 + subject.MOST_SUBJECTS)
    values = [v for n in numbers for v in (f"first.last{n}@example.com", f"+447700900{n}")]
    forms = subject.Forms(copies=True, tagged=True)
    text = "first.last150+x@example.com, 07700 900151, first.last99@example.com"
    masked = replace(text, subject.within(values, forms), subject.REPLACEMENT)
    assert masked == "erased, erased, first.last99@example.com"
    assert replace("7700900152", subject.near(values, forms), "") == ""


@pytest.mark.parametrize("line", [f'"{ANN}"', f"{ANN},", f"Ann Lee <{ANN}>;", f"\u200b{ANN}"])
def test_a_pasted_address_reads_as_a_clean_one(line):
    assert subject.read_subjects(f"\r\n{line}\r\n{ANN}\n") == {ANN: 2}
