"""The latest output of each asset and op, with the hashes of what it was made from."""

import json
from dataclasses import dataclass
from functools import cached_property

from pydantic import BaseModel, JsonValue

from remediation_defs.model.values import digest_of
from resources.ledger.database import Database, put
from resources.ledger.tables import artifacts


@dataclass(frozen=True)
class Artifact:
    body: JsonValue
    inputs: dict[str, str]  # stage -> the hash of its artifact at the time

    @classmethod
    def of(cls, value: BaseModel, **inputs: "Artifact") -> "Artifact":
        hashes = {stage: artifact.hash for stage, artifact in inputs.items()}
        return cls(value.model_dump(mode="json"), hashes)

    @cached_property
    def hash(self) -> str:
        return digest_of(self.body)


@dataclass(frozen=True)
class Artifacts:
    _database: Database

    def put(self, migration_id: str, stage: str, artifact: Artifact) -> None:
        row = {"hash": artifact.hash, "inputs": artifact.inputs, "body": json.dumps(artifact.body)}
        with self._database.write() as connection:
            put(connection, artifacts, {"migration_id": migration_id, "stage": stage}, row)

    def get(self, migration_id: str, stage: str) -> Artifact | None:
        query = artifacts.select().filter_by(migration_id=migration_id, stage=stage)
        row = self._database.first(query)
        return Artifact(json.loads(row.body), row.inputs) if row else None
