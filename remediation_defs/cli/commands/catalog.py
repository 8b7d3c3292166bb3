"""`remediate catalog sync` and `remediate catalog load`."""

from pathlib import Path
from typing import Annotated

import typer

from remediation_defs.cli.context import JsonFlag, open_services, print_result, progress

group = typer.Typer(no_args_is_help=True, help="Fill the catalog.")


@group.command()
def sync(as_json: JsonFlag = False) -> None:
    """Read the dbt projects and their warehouses into the embedded catalog again."""
    from dataclasses import asdict

    from remediation_defs.impact.sync import sync_catalog

    synced = sync_catalog(open_services())
    print_result(as_json, asdict(synced), str(synced))


@group.command()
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
    text = f"Loaded {loaded.aspects} aspects of {loaded.entities} entities."
    if loaded.skipped:
        kinds = ", ".join(f"{name} ({count})" for name, count in sorted(loaded.skipped.items()))
        text += f"\nSkipped what the catalog has no place for: {kinds}."
    print_result(as_json, vars(loaded), text)
