"""Three repositories in a chain, with a rename whose plan is a plain replacement of a word.

Only planning and the two costly inspections are simplified. Reservations, approval, pull
requests, the gate and the warehouse are the product's own.
"""

import re
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pytest

from remediation_defs.delivery.freshness import stale_files
from remediation_defs.delivery.migrations import abort_migration, open_migration
from remediation_defs.delivery.record import load_status
from remediation_defs.delivery.settle import settle
from remediation_defs.kinds.schema_change.gate.effects import review_effects, review_performers
from remediation_defs.kinds.schema_change.gate.settling import settle_gate
from remediation_defs.kinds.schema_change.reservations import reserve
from remediation_defs.model.change import SchemaChange
from remediation_defs.model.consumer import Consumer, Finding
from remediation_defs.model.home import Home
from remediation_defs.model.migration import Request
from remediation_defs.model.patch import FilePatch, Splice
from remediation_defs.model.settings import Settings
from remediation_defs.model.stages import Impact, Preparation, Step, Verification
from remediation_defs.model.values import digest_of
from resources.git.checkout import pin, read_files
from resources.services import Services
from resources.settings_file import save_settings
from tests.support.github.server import TOKEN, StandIn, running_github
from tests.support.repos import git, make_repo
from tests.support.word_kind import World

# Named so that the alphabet's order is the wrong one. The first line says what a file reads.
FILES = {
    "shop": {"models/orders.sql": "-- reads raw\nselect user_id\nfrom raw\n"},
    "marts": {
        "models/revenue.sql": "-- reads orders\nselect user_id\nfrom orders\n",
        "models/days.sql": "-- reads orders\nselect day\nfrom orders\n",
    },
    "jobs": {
        "models/report.sql": "-- reads revenue\nselect user_id\nfrom revenue\n",
        "models/export.sql": "-- reads revenue\nselect user_id\nfrom revenue\n",
    },
}
GROWTH = "urn:li:corpGroup:growth"
OWNED = {
    "identities": {"growth-lead": [GROWTH]},
    "reserved": [{"path": "jobs:models/export.sql", "owners": [GROWTH]}],
}
EXPAND = "alter table raw.orders add buyer_id int; update raw.orders set buyer_id = user_id"


class ChainKind:
    def __init__(self, services, rollout):
        self.services, self.rollout, self.rechecks = services, rollout, 0

    def impact(self, migration):
        home, repositories = self.services.home, self.services.settings.repositories
        return Impact(commits={each.name: pin(home, each).commit for each in repositories})

    def prepare(self, migration, impact):
        return Preparation()

    def verify(self, migration, impact, preparation):
        findings, patches, read = [], [], {}
        for place, text in self._files(impact.commits):
            name, reads = Path(place["path"]).stem, text.split()[2:3]
            consumer = Consumer(id=name, name=name, kind="model", upstreams=reads, **place)
            splices = [
                Splice(start=found.start(), end=found.end(), text="buyer_id", consumers=[name])
                for found in re.finditer("user_id", text)
            ]
            verdict = "repaired" if splices else "unaffected"
            findings.append(
                Finding(consumer=consumer, verdict=verdict, reason="word", proofs=["builds"])
            )
            patches += [FilePatch(before=text, splices=splices, **place)] if splices else []
            read.setdefault(place["repository"], {})[place["path"]] = digest_of(text.encode())
        steps = [
            Step(name="expand", description="Add the column.", sql=[EXPAND]),
            Step(name="migrate", description="Merge.", consumers=[f.consumer.id for f in findings]),
        ]
        return Verification(
            findings=reserve(self.services.settings, findings, patches),
            patches=patches,
            files_read=read,
            rollout=self.rollout,
            steps=steps if self.rollout == "staged" else [],
        )

    def effects(self, migration, impact, verification):
        return review_effects(self.services, migration, impact, verification)

    def performers(self):
        return review_performers(self.services)

    def stale(self, plan):
        return stale_files(self.services, plan)

    def settle(self, delivery):
        return settle_gate(self.services, delivery, self)

    def recheck(self, plan, commits, decisions):
        self.rechecks += 1
        answered = {name for name, decision in decisions.items() if decision != "apply"}
        held = {f.consumer.path for f in plan.verification.findings if f.consumer.id in answered}
        broken = [place["path"] for place, text in self._files(commits) if "user_id" in text]
        return tuple(f"{path} reads user_id." for path in broken if path not in held)

    def new_readers(self, plan):
        known = {finding.consumer.path for finding in plan.verification.findings}
        paths = [place["path"] for place, _ in self._files(self.impact(None).commits)]
        return tuple(f"{path} is a new reader." for path in paths if path not in known)

    def _files(self, commits):
        for each in self.services.settings.repositories:
            files = read_files(self.services.home, each, commits[each.name], ["models"])
            for path, content in sorted(files.items()):
                yield {"repository": each.name, "path": path}, content.decode()


@dataclass
class Chain(World):
    hub: StandIn = None
    producer: object = None  # the producer's pull request

    def __getitem__(self, name):
        return self.hub.repositories[f"example/{name}"]

    def open(self, new="buyer_id", column="user_id"):
        change = {"action": "rename", "relation": "warehouse.raw.orders", "column": column}
        body = SchemaChange(
            changes=[change | {"to": new}],
            producer_pr=self["app"].link(self.producer) if self.producer else "",
        ).model_dump(mode="json")
        title = f"rename {column} to {new}"
        request = Request(kind="schema_change", slug=title, title=title, body=body)
        return open_migration(self.services, request)

    def configure(self, settings):
        save_settings(self.services.home, settings)
        self.services = self.kind.services = Services(self.services.home, settings)

    def change(self, **sections):
        """Edit these sections of the configuration. `shop` stands for the first repository."""
        settings = self.services.settings.model_dump(exclude_defaults=True)
        settings["repositories"][0].update(sections.pop("shop", {}))
        for name, values in sections.items():
            settings.setdefault(name, {}).update(values)
        self.configure(Settings(**settings))

    def approved(self):
        plan = self.plan()
        self.approve(plan)
        return plan

    def settle(self, plan):
        return settle(self.services, self.kind, plan.migration_id)

    def abort(self, plan):
        abort_migration(self.services, self.kind, plan.migration_id, "lead", "")

    def receipts(self, plan):
        delivery = load_status(self.services, plan.migration_id).delivery
        return {receipt.target: receipt for receipt in delivery.receipts}

    def status(self):
        return self["app"].status(self.producer)

    def execute(self, sql):
        with duckdb.connect(self.folder / "warehouse.duckdb") as warehouse:
            warehouse.execute(sql)

    def merge_all(self, *names):
        for name in names or FILES:
            self[name].merge(self[name].pulls[-1], "squash")

    def take(self, plan, name, part=""):
        """Fetch the review branch into a checkout, as someone without GitHub does."""
        branch, clone = f"remediation/{plan.migration_id}{part}", self.home / f"clones/{name}.git"
        git(self.folder / name, "fetch", "--quiet", str(clone), f"{branch}:{branch}")
        return branch


@contextmanager
def chain(folder, rollout="staged", where="url", files=FILES, producer=False, **sections):
    """`where` is `url` or `checkout` for repositories on GitHub, or `local` for those without."""
    with running_github(folder / "github") as hub, pytest.MonkeyPatch.context() as patch:
        patch.setenv("GITHUB_TOKEN", TOKEN)
        patch.setenv("NO_PROXY", "127.0.0.1")
        repositories = []
        for name, own in files.items():
            project = _project(folder) if name == "shop" else {}
            checkout = make_repo(folder / name, own | project)
            entry = {"name": name, "location": str(checkout), "dbt": [{}] if project else []}
            if where != "local":
                entry["github"] = f"example/{name}"
                hosted = hub.add(entry["github"], checkout)
                entry |= {"location": hosted.url} if where == "url" else {}
            repositories.append(entry)
        github = {"api_url": hub.api_url, "pause_seconds": 0, **sections.pop("github", {})}
        settings = Settings(repositories=repositories, github=github, **sections)
        services = Services(Home(folder / "home"), settings)
        save_settings(services.home, settings)
        world = Chain(folder, services, ChainKind(services, rollout), hub)
        world.execute("create schema raw; create table raw.orders as select 7 as user_id")
        if producer:
            app = hub.add("example/app", make_repo(folder / "app", {"README.md": "The shop.\n"}))
            world.producer = app.propose("contract", {"contract.sql": "alter table orders\n"})
        yield world


def _project(folder):
    output = f"{{type: duckdb, path: '{folder / 'warehouse.duckdb'}'}}"
    return {
        "dbt_project.yml": "name: shop\nprofile: shop\n",
        "profiles.yml": f"shop: {{target: dev, outputs: {{dev: {output}}}}}\n",
    }
