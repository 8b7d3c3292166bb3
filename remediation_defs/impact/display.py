"""The answer of `remediate impact`, for a terminal and as JSON."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from remediation_defs.impact import gaps
from remediation_defs.impact.query import Answer
from remediation_defs.model.wording import counted
from remediation_defs.report.escape import one_line
from resources.catalog.urns import short_name


def answer_json(answer: Answer) -> dict[str, object]:
    lineage = answer.lineage
    omitted = {"repository", "path"}
    return {
        "root": {
            "name": lineage.roots[0].name,
            "urns": list(lineage.root_urns),
            "column": answer.column or None,
        },
        "consumers": [
            consumer.model_dump(mode="json", exclude=omitted) | {"columns": list(asset.columns)}
            for consumer, asset in zip(lineage.as_consumers(), lineage.consumers, strict=True)
        ],
        "missing_owners": [asset.id for asset in gaps.missing_owners(lineage)],
        "missing_descriptions": [asset.id for asset in gaps.missing_descriptions(lineage)],
        "ml_models_at_risk": [asset.id for asset in gaps.models_at_risk(lineage)],
        "blind_spots": list(lineage.blind_spots),
        "notes": list(answer.notes),
    }


def print_answer(console: Console, answer: Answer) -> None:
    lineage = answer.lineage
    subject = ".".join(filter(None, (lineage.roots[0].name, answer.column)))
    count = len(lineage.consumers)
    found = counted(count, "consumer") if count else "no known consumer"
    console.print(Text(one_line(f"{subject} has {found}."), "bold"), soft_wrap=True)
    for urn in lineage.root_urns:
        console.print(Text(f"  {one_line(urn)}", "dim"), soft_wrap=True)
    if count:
        console.print(_table(answer))
    notes = [*answer.notes, *lineage.blind_spots]
    if answer.column and not all(consumer.reads_column for consumer in lineage.consumers):
        notes.insert(0, "A consumer with only table evidence may still use the column.")
    for note in notes:
        console.print(Text(one_line(note)), soft_wrap=True)


def _table(answer: Answer) -> Table:
    table = Table(box=None, padding=(0, 1))
    for title in ("Hops", "Consumer", "Kind", "Evidence", "Owners"):
        table.add_column(title, overflow="fold", justify="right" if title == "Hops" else "left")
    for asset in sorted(answer.lineage.consumers, key=lambda asset: (asset.hops, asset.name)):
        columns = f" ({', '.join(asset.columns)})" if asset.columns else ""
        evidence = f"column{columns}" if asset.reads_column else "table"
        owners = ", ".join(map(short_name, asset.owners))
        cells = (str(asset.hops), asset.name, asset.kind, evidence, owners)
        table.add_row(*(Text(one_line(cell)) for cell in cells))
    return table
