"""Each SQL file that no DAG runs is a consumer of its own."""

from remediation_defs.consumers.airflow.jinja import render
from remediation_defs.repair.files.scan import Estate, Reader, Reading, stem
from remediation_defs.repair.files.statements import add_script
from remediation_defs.repair.files.traced import written_at


def read_sql_files(estate: Estate, reading: Reading) -> None:
    folders = [*estate.repository.sql, *estate.repository.airflow]
    for path in estate.paths(folders, ".sql", ".sql.j2"):
        text = estate.texts[path]
        if path in reading.claimed or not (
            estate.table_words.search(text) or estate.old_words.search(text)
        ):
            continue
        reader = Reader("sql", path, stem(path))
        for script in render(written_at(text, path), {}):
            add_script(reader, script, estate, ())
        reading.readers.append(reader)
