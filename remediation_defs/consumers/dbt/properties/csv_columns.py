"""Renaming and removing columns of CSV text, with every other character left alone."""

import re
from collections.abc import Iterator

from remediation_defs.consumers.dbt.properties.document import text_start
from remediation_defs.consumers.dbt.properties.fragments import Names
from remediation_defs.consumers.dbt.properties.layout import cut
from remediation_defs.model.edit import Edit


def header(text: str, delimiter: str = ",") -> list[str]:
    return [_value(text[start:end]) for start, end in next(_rows(text, delimiter), [])]


def csv_spans(names: Names, text: str, delimiter: str = ",") -> list[Edit]:
    cells = header(text, delimiter)
    columns = [names.column(c, exact=True) or names.column(c.strip(), exact=True) for c in cells]
    gone = {index for index, column in enumerate(columns) if names.leaves(column, cells)}
    spans = []
    for index, (start, end) in enumerate(next(_rows(text, delimiter), [])):
        if index not in gone and (new := names.diff.renamed.get(columns[index])):
            written = text[start:end]
            if written.startswith('"') or re.search(rf'["\r\n{re.escape(delimiter)}]', new):
                new = '"' + new.replace('"', '""') + '"'
            elif columns[index] == columns[index].strip():
                start, end = end - len(written.lstrip()), start + len(written.rstrip())
            spans.append(Edit.in_text(start, end, new))
    for row in _rows(text, delimiter) if gone else ():
        cuts = cut(row, {index for index in gone if index < len(row)})
        if cuts and sum(each.end - each.start for each in cuts) == row[-1][1] - row[0][0]:
            cuts = [Edit.in_text(row[0][0], row[-1][1], '""')]  # an empty line would not be a row
        spans += cuts
    return sorted(spans)


def _rows(text: str, delimiter: str) -> Iterator[list[tuple[int, int]]]:
    cell = re.compile(rf'(?:"[^"]*")*[^\r\n{re.escape(delimiter)}]*')
    position, row = text_start(text), []
    while position <= len(text) and (match := cell.match(text, position)):
        row.append(match.span())
        position = match.end() + 1
        if not text.startswith(delimiter, match.end()):
            if len(row) > 1 or match[0].strip():
                yield row
            row = []


def _value(cell: str) -> str:
    quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
    return cell[1:-1].replace('""', '"') if quoted else cell
