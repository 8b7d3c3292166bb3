"""`remediate catalog sync` and `remediate catalog load`."""

from pathlib import Path
from typing import Annotated

import typer

from remediation_defs.cli.context import JsonFlag, open_services, out, print_json, progress
from remediation_defs.report.escape import printable


def register(app: typer.Typer) -> None:
    catalog = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Fill the catalog.")
    catalog.command()(sync)
    catalog.command()(load)
    app.add_typer(catalog, name="catalog")


def sync(as_json: JsonFlag = False) -> None:
    """Read the dbt projects and their warehouses into the embedded catalog again."""
    from dataclasses import asdict

    from remediation_defs.impact.sync import sync_catalog

    synced = sync_catalog(open_services())
    if as_json:
        print_json(asdict(synced))
    else:
        out.print(printable(str(synced)), soft_wrap=True)


def load(
    file: Annotated[Path, typer.Argument(help="JSON from the file sink of `datahub ingest`.")],
    as_json: JsonFlag = False,
) -> None:
    """Load a DataHub metadata file into the catalog in use, embedded or DataHub."""
    from resources.catalog.choice import datahub_url
    from resources.catalog.metadata_file import load_metadata_file

    services = open_services()
    catalog = services.catalog
    url = datahub_url(services.settings)
    progress(f"Loading {file} into {f'DataHub at {url}' if url else 'the embedded catalog'}")
    loaded = load_metadata_file(catalog, file)
    if as_json:
        print_json(vars(loaded))
        return
    out.print(f"Loaded {loaded.aspects} aspects of {loaded.entities} entities.")
    if loaded.skipped:
        kinds = ", ".join(f"{name} ({count})" for name, count in sorted(loaded.skipped.items()))
        out.print(printable(f"Skipped what the catalog has no place for: {kinds}."), soft_wrap=True)
