"""A small kind of migration for testing what all kinds share: it replaces a word in text files.

A file that says OWNED is held with a patch, one that says OPAQUE is held without, and one that
says BROKEN fails verification. Besides review branches, it writes notes to a log that stands for
an outside system. A file named after a note's target makes that note end as the file says.
"""

import os
import re
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from remediation_defs.delivery.apply import apply_approval
from remediation_defs.delivery.authorisation import read_approval
from remediation_defs.delivery.branches import branch_performers
from remediation_defs.delivery.freshness import stale_files
from remediation_defs.delivery.migrations import open_migration
from remediation_defs.delivery.reviews import patch_effects
from remediation_defs.model.consumer import Consumer, Finding
from remediation_defs.model.effect import Effect, Receipt
from remediation_defs.model.errors import BadInput, Failure
from remediation_defs.model.home import Home
from remediation_defs.model.migration import Request
from remediation_defs.model.patch import FilePatch, Splice
from remediation_defs.model.plan import Gate
from remediation_defs.model.settings import Settings
from remediation_defs.model.settings.repositories import RepositorySettings
from remediation_defs.model.stages import Impact, Preparation, Verification
from remediation_defs.model.values import digest_of
from resources.git.checkout import pin, read_files
from resources.services import Services
from resources.settings_file import save_settings
from tests.support.needs import CHECKOUT
from tests.support.repos import git, make_repo
from tests.support.stages import plan_stages

FILES = {
    "models/orders.sql": "select user_id from raw\n",
    "models/export.sql": "-- OWNED\nselect user_id from orders\n",
    "models/dates.sql": "select day from calendar\n",
    "README.md": "A shop.\n",
}
BODY = {"changes": [{"relation": "raw.orders", "column": "user_id", "to": "customer_id"}]}

_SITECUSTOMIZE = """
import sys, types
def create(services):
    from tests.support.word_kind import WordKind
    return WordKind(services)
module = types.ModuleType("remediation_defs.kinds.schema_change.kind")
module.create = create
sys.modules[module.__name__] = module
"""


class Notes:
    def __init__(self, outside):
        self.outside = outside

    def revision(self, effect, delivery):
        return delivery.migration.state if effect.target == "status" else ""

    def perform(self, effect, delivery):
        outcome = self.outside / effect.target
        status = outcome.read_text() if outcome.exists() else "succeeded"
        if status == "raise":
            raise Failure("note_failed", "The log is away.")
        if status == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        self._log(f"{effect.target} {delivery.migration.state}")
        return Receipt(effect=effect.kind, target=effect.target, status=status)

    def withdraw(self, effect, delivery):
        return self.perform(effect, delivery) if effect.target == "status" else None

    def _log(self, line):
        with (self.outside / "log").open("a") as log:
            log.write(line + "\n")


class WordKind:
    def __init__(self, services):
        self.services = services
        self.outside = services.home.root.parent / "outside"
        self.repository = services.settings.repositories[0]
        self.prepared = 0

    def resolve(self, body):
        change = body["changes"][0]
        old, new = change["column"], change["to"]
        title = f"rename {old} to {new}"
        return Request(kind="schema_change", slug=title, title=title, body={"old": old, "new": new})

    def impact(self, migration):
        commit = pin(self.services.home, self.repository).commit
        if not any(migration.request.body["old"] in text for text in self._files(commit).values()):
            raise BadInput("unknown_column", "No file has that word.", "Check its spelling.")
        return Impact(commits={self.repository.name: commit})

    def prepare(self, migration, impact):
        self.prepared += 1
        old, new = migration.request.body["old"], migration.request.body["new"]
        findings, patches = [], []
        for path, text in self._files(impact.commits[self.repository.name]).items():
            place = {"repository": self.repository.name, "path": path}
            consumer = Consumer(id=f"file.{path}", name=Path(path).stem, kind="model", **place)
            splices = [
                Splice(start=found.start(), end=found.end(), text=new, consumers=[consumer.id])
                for found in re.finditer(re.escape(old), text)
            ]
            held = "OWNED" in text or "OPAQUE" in text
            verdict = "held" if held else "repaired" if splices else "unaffected"
            findings.append(Finding(consumer=consumer, verdict=verdict, reason="word"))
            if splices and "OPAQUE" not in text:
                patches.append(FilePatch(before=text, splices=splices, **place))
        return Preparation(findings=findings, patches=patches)

    def verify(self, migration, impact, preparation):
        while (self.outside / "hang").exists():
            (self.outside / "hanging").touch()
            time.sleep(0.05)
        files = self._files(impact.commits[self.repository.name])
        broken = any("BROKEN" in t for t in files.values()) or (self.outside / "broken").exists()
        return Verification(
            findings=preparation.findings,
            patches=preparation.patches,
            files_read={self.repository.name: {p: digest_of(t.encode()) for p, t in files.items()}},
            blockers=["A file is broken."] if broken else [],
            notes=[f"Verified at {time.time()}, by a kind that prepared {self.prepared} times."],
        )

    def effects(self, migration, impact, verification):
        return (
            *patch_effects(migration, verification),
            Effect(kind="note", target="tag", summary="Tag it"),
            Effect(kind="note", target="status", summary="Show the state"),
            Effect(kind="note", target="deprecation", summary="Deprecate it", deferred=True),
        )

    def performers(self):
        return {**branch_performers(self.services), "note": Notes(self.outside)}

    def stale(self, plan):
        return stale_files(self.services, plan)

    def standing(self, approver, effect):
        return approver == "policy:tags" and effect.target == "tag"

    def settle(self, delivery):
        files = self._files(pin(self.services.home, self.repository).commit)
        merged = delivery.migration.request.body["old"] not in files["models/orders.sql"]
        return Gate(open=merged, summary="merged" if merged else "not merged")

    def close(self):
        (self.outside / "closed").touch()

    def _files(self, commit):
        files = read_files(self.services.home, self.repository, commit, ["models"])
        return {path: content.decode() for path, content in sorted(files.items())}


@dataclass
class World:
    """A checkout, a state folder and an outside system, with short cuts through the stages."""

    folder: Path
    services: Services
    kind: WordKind

    @classmethod
    def create(cls, folder, files=FILES, **settings):
        checkout = make_repo(folder / "the shop", files)
        (folder / "outside").mkdir()
        repository = RepositorySettings(name="shop", location=str(checkout))
        services = Services(Home(folder / "home"), Settings(repositories=[repository], **settings))
        save_settings(services.home, services.settings)
        return cls(folder, services, WordKind(services))

    @property
    def home(self):
        return self.services.home.root

    @property
    def checkout(self):
        return self.folder / "the shop"

    @property
    def outside(self):
        return self.folder / "outside"

    @property
    def clone(self):
        return self.services.home.clones / "shop.git"

    @property
    def env(self):
        """Makes every Python process take this kind for the schema-change kind."""
        (self.folder / "sitecustomize.py").write_text(_SITECUSTOMIZE)
        return {"PYTHONPATH": os.pathsep.join((str(self.folder), str(CHECKOUT)))}

    def notes(self):
        log = self.outside / "log"
        return log.read_text().splitlines() if log.exists() else []

    def writes(self):
        """All that was written outside: the notes, and the review branches."""
        refs = git(self.clone, "for-each-ref", "refs/heads") if self.clone.exists() else ""
        return self.notes() + refs.splitlines()

    def open(self, new="customer_id"):
        body = {"changes": [BODY["changes"][0] | {"to": new}]}
        return open_migration(self.services, self.kind.resolve(body))

    def plan(self, migration_id=None):
        return plan_stages(self.services, self.kind, migration_id or self.open().id)

    def approve(self, plan, approver="lead", **decisions):
        key = plan.migration_id
        approval = read_approval(self.services, key, approver, plan.digest, decisions)
        return apply_approval(self.services, self.kind, key, approval)

    def merge(self, plan):
        git(self.checkout, "fetch", "--quiet", str(self.clone), f"remediation/{plan.migration_id}")
        git(self.checkout, "merge", "--quiet", "--no-edit", "FETCH_HEAD")

    def state(self, plan):
        return self.services.ledger.migrations.get(plan.migration_id).state


def apply_job():
    """The apply job with this kind, in a form that Dagster can re-execute."""
    from remediation_defs.assets.graph import graph
    from resources.dagster_wiring import runtime_resource

    runtime = runtime_resource(lambda name, services: WordKind(services))
    return graph(runtime).resolve_job_def("apply")
