"""Plans a rename in the working folder with the `remediate` installed beside this Python."""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import duckdb

FILES = {
    "dbt_project.yml": "name: shop\nprofile: shop\n",
    "profiles.yml": "shop: {outputs: {default: {type: duckdb, path: ../shop.duckdb}}}\n",
    "models/sources.yml": "sources: [{name: raw, tables: [{name: orders}]}]\n",
    "models/buyers.sql": "select user_id, amount from {{ source('raw', 'orders') }}\n",
}
WAREHOUSE = """
create schema raw;
create table raw.orders as from (values (7, 10.5), (8, 4)) orders (user_id, amount);
"""


def make_project(folder: Path) -> None:
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    with duckdb.connect(folder.with_name("shop.duckdb")) as connection:
        connection.execute(WAREHOUSE)
    git = ["git", "-c", "user.name=CI", "-c", "user.email=ci@localhost"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "Add"]):
        subprocess.run([*git, *arguments], cwd=folder, check=True)


def remediate(*arguments: str) -> str:
    command = [str(Path(sys.executable).with_name("remediate")), *arguments]
    environment = os.environ | {"REMEDIATION_HOME": str(Path("home").resolve())}
    return subprocess.check_output(command, env=environment, text=True)


def main() -> None:
    make_project(Path("shop"))
    remediate("--help")
    remediate("init", "--dbt", "shop")
    impact = json.loads(remediate("impact", "raw.orders", "--column", "user_id", "--json"))
    assert [consumer["columns"] for consumer in impact["consumers"]] == [["user_id"]], impact
    plan = json.loads(remediate("plan", "rename", "raw.orders.user_id", "buyer_id", "--json"))
    (buyers,) = (consumer for consumer in plan["consumers"] if consumer["name"] == "buyers")
    assert buyers["verdict"] == "repaired" and "same_rows" in buyers["proofs"], buyers
    assert "+select buyer_id as user_id, amount" in remediate("diff", plan["migration_id"])
    print(f"A rename was planned and proved on Python {platform.python_version()}.")


if __name__ == "__main__":
    main()
