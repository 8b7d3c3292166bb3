"""A graph index that lacks what the aspects state is an error, never a smaller answer."""

import pytest

from remediation_defs.impact.walk import walk
from remediation_defs.model.errors import Failure
from resources.catalog import lag
from resources.catalog.embedded.store import EmbeddedCatalog
from tests.support.datahub.records import chart, job, reads, soft_deleted, table_urn

RAW, ORDERS, LEFT, RIGHT, JOINED = map(table_urn, ("raw", "orders", "left", "right", "joined"))
CHART = "urn:li:chart:(looker,sales)"
JOB = "urn:li:dataJob:(urn:li:dataFlow:(airflow,export,prod),copy)"


class LosingCatalog(EmbeddedCatalog):
    """Leaves out the edges between the pairs in `lost`, or all of them."""

    lost = ()

    def edges(self, *asked):
        found = super().edges(*asked) if self.lost != "all" else ()
        return [edge for edge in found if {edge.source, edge.destination} not in self.lost]


@pytest.fixture
def pauses(monkeypatch):
    slept = []
    monkeypatch.setattr(lag, "sleep", slept.append)
    return slept


@pytest.fixture
def losing(tmp_path, pauses):
    catalog = LosingCatalog(tmp_path / "catalog.db")
    catalog.emit(
        [
            *reads(ORDERS, RAW),
            *reads(LEFT, ORDERS),
            *reads(RIGHT, ORDERS),
            *reads(JOINED, LEFT, RIGHT),
            *chart(CHART, LEFT, RIGHT),
            *job(JOB, inputs=[LEFT, RIGHT], outputs=[table_urn("export")]),
        ]
    )
    return catalog


def consumers(catalog, root=ORDERS, **more):
    return {asset.urns[0] for asset in walk(catalog, {root: ()}, "remediation", **more).consumers}


@pytest.mark.parametrize(
    "lost",
    ["all", [{JOINED, RIGHT}], [{CHART, RIGHT}], [{JOB, LEFT}], [{JOB, table_urn("export")}]],
)
def test_an_empty_or_partly_lost_answer_is_an_error(losing, lost):
    losing.lost = lost
    with pytest.raises(Failure) as raised:
        consumers(losing)
    assert raised.value.code == "catalog_inconsistent"


def test_a_lost_edge_to_a_consumer_that_the_code_knows_is_named(losing):
    losing.lost = [{RIGHT, ORDERS}]
    with pytest.raises(Failure, match="orders to right"):
        consumers(losing, also={RIGHT: 1})


def test_an_index_that_catches_up_gives_the_whole_answer(losing, monkeypatch):
    whole = consumers(losing)
    losing.lost = "all"
    monkeypatch.setattr(lag, "sleep", lambda seconds: seconds > 1 and vars(losing).pop("lost"))
    assert consumers(losing) == whole and len(whole) == 6


def test_what_is_no_contradiction_costs_no_wait(losing, pauses):
    assert consumers(losing, JOINED) == set()
    losing.emit(soft_deleted(JOINED))
    losing.lost = [{JOINED, RIGHT}, {ORDERS, RAW}]
    assert JOINED not in consumers(losing)
    assert not pauses
