"""`remediate list`."""

from remediation_defs.cli.context import JsonFlag, open_services, out, print_json

OPTIONS = {"name": "list"}


def list_migrations(as_json: JsonFlag = False) -> None:
    """List the migrations, oldest first."""
    from remediation_defs.report.status import migration_json
    from remediation_defs.report.terminal import print_migrations

    migrations = open_services().ledger.migrations.list()
    if as_json:
        print_json({"migrations": [migration_json(migration) for migration in migrations]})
    elif migrations:
        print_migrations(out, migrations)
    else:
        out.print("There are no migrations yet. `remediate plan --help` shows how to start one.")
