"""An approval covers the lineage that was planned on. Our own write-backs are not a change."""

from contextlib import closing

import pytest

from remediation_defs.delivery.apply import apply_approval
from remediation_defs.impact.dbt_aspects import describe_projects
from remediation_defs.impact.table_aspects import AUDIT_STAMP
from remediation_defs.kinds import open_kind
from remediation_defs.model.errors import Refused
from remediation_defs.model.migration import KindName
from remediation_defs.model.plan import Approval
from resources.catalog.port import Proposal
from resources.dbt.reader import open_projects
from resources.settings_file import save_settings
from tests.support.cli import remediate
from tests.support.repos import snapshot
from tests.support.synced_shop import RAW, make_project, run_sql, urn, with_settings

pytestmark = pytest.mark.slow

ORDERS = urn("duckdb", "raw.orders")
BOARD, NEWCOMER = "urn:li:dashboard:(looker,orders)", "urn:li:dashboard:(looker,newcomer)"


def dashboard(entity, *datasets):
    stamps = {"created": AUDIT_STAMP, "lastModified": AUDIT_STAMP}
    info = {"title": entity[-9:-1], "description": "", "lastModified": stamps}
    return Proposal(entity, "dashboardInfo", info | {"datasets": list(datasets)})


def test_apply_refuses_after_an_edge_comes_or_goes_but_not_after_our_own_writes(site, tmp_path):
    run_sql(tmp_path / "shop.duckdb", RAW)
    repository = make_project(tmp_path / "shop", tmp_path / "shop.duckdb")
    services = with_settings(site.services, repositories=(repository,))
    save_settings(services.home, services.settings)
    catalog, described = (
        services.catalog,
        describe_projects(open_projects(services), services.settings.catalog),
    )
    proposals = [
        Proposal(u, name, value) for u, each in described.items() for name, value in each.items()
    ]
    catalog.emit([*proposals, dashboard(BOARD, ORDERS)])
    plan = remediate(site.home, "plan", "rename", "raw.orders.user_id", "buyer_id", "--json").json
    migration_id, digest = plan["migration_id"], plan["plan_digest"]

    def approve(**decisions):
        approval = Approval(approver="data-lead", plan_digest=digest, decisions=decisions)
        with closing(open_kind(KindName.SCHEMA_CHANGE, services)) as kind:
            return apply_approval(services, kind, migration_id, approval)

    def refused_without_a_write():
        cursor, clones = catalog.changes(None).cursor, snapshot(services.home.clones)
        with pytest.raises(Refused, match=r"(?i)lineage|reads|consumer"):
            approve(**{BOARD: "handled"})
        assert catalog.changes(cursor).changed == ()
        assert snapshot(services.home.clones) == clones

    for _ in ("before anything is written", "after the first approval's writes"):
        catalog.emit([dashboard(NEWCOMER, ORDERS)])
        refused_without_a_write()
        catalog.emit([dashboard(NEWCOMER), dashboard(BOARD)])
        refused_without_a_write()
        catalog.emit([dashboard(BOARD, ORDERS)])
        receipts = approve().receipts
        assert {receipt.status for receipt in receipts} == {"succeeded"}
        assert {"catalog_tag", "catalog_document"} <= {receipt.effect for receipt in receipts}

    assert approve(**{BOARD: "handled"}).decisions == {BOARD: "handled"}
    again = remediate(site.home, "plan", "again", migration_id, "--json").json
    assert again["plan_digest"] == digest
