"""Classes that an ORM maps to a table, by a name that they state or by convention."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from remediation_defs.consumers.mentions.files import TextFile
from remediation_defs.consumers.mentions.tables import ChangedTable

# These learn a table's columns from the database, so any code that uses the class may name one.
_REFLECTING = r"ApplicationRecord|ActiveRecord::|Sequel::Model|Eloquent|extends Model\b"
_ORM = re.compile(
    rf"{_REFLECTING}|django\.db|\b(?:models|db)\.Model\b|sqlalchemy|SQLModel|peewee|tortoise"
    r"|pony\.orm|__tablename__|@Entity|@Table|\[Table|ORM\\|gorm|uptrace/bun|[sS]equelize|typeorm"
    r"|EntityFramework|DbContext|pgTable|(?m:^model \w+ \{)"
)
_CLASS = re.compile(
    r"^(?:[ \t]*[@\[].*\n)*[ \t]*(?:@\w+(?:\(.*?\))? +)*(?:[a-z]+ +)*?"
    r"(?:(?:class|model|record) +(?!Meta\b|Config\b)(?:\w+::)*(\w+)|type +(\w+) +struct\b)"
    r"""|\.define\(\s*["'](\w+)""",
    re.MULTILINE,
)
_STATED = re.compile(
    r"(?:__tablename__|table_name|db_table|\$table|tableName|@@map|@Table|@Entity|\[Table)"
    r"""\s*[=:(]\s*(?:name\s*[=:]\s*)?["':]+(?:\w+"?\."?)?(\w+)"""
)
_ASSOCIATION = re.compile(r"belongs_?to|ForeignKey|OneToOne|ManyToOne", re.IGNORECASE)
_PLURALS = (("ies", "y"), ("es", ""), ("s", ""), ("people", "person"), ("children", "child"))


@dataclass(frozen=True)
class MappedClass:
    name: str
    start: int
    end: int
    reflects: bool  # it need not declare its columns


def class_names(table: ChangedTable) -> set[str]:
    """What a class that maps the table by convention may be called, in the table's spelling."""
    singulars = _singulars(table.relation.name.lower())
    # Django puts the name of the class's app in front.
    return singulars | {name.split("_", n)[-1] for name in singulars for n in (1, 2)} - {""}


def mapped_classes(file: TextFile, table: ChangedTable) -> Iterator[MappedClass]:
    code = file.code
    found = list(_CLASS.finditer(code)) if _ORM.search(code) else []
    wanted = {name.replace("_", "") for name in _singulars(table.relation.name.lower())}
    prefixes = ("", *file.location.parent.parts)
    for number, match in enumerate(found):
        end = found[number + 1].start() if number + 1 < len(found) else len(code)
        name = match[1] or match[2] or match[3]
        if stated := _STATED.search(code, match.start(), end):
            maps = stated[1].lower() == table.relation.name.lower()
        else:
            maps = any(f"{prefix}{name}".lower().replace("_", "") in wanted for prefix in prefixes)
        if maps:
            yield MappedClass(name, match.start(), end, bool(re.search(_REFLECTING, code)))


def field_for(file: TextFile, mapped: MappedClass, column: str) -> int | None:
    """Where the class names a column: as it is, in camel case, or as an association."""
    body = file.code[mapped.start : mapped.end]
    spellings = [column]
    if column.lower().endswith("_id") and _ASSOCIATION.search(body):
        spellings.append(column[:-3])
    for spelling in spellings:
        pattern = "_?".join(map(re.escape, spelling.split("_")))
        if match := re.search(rf"(?<!\w){pattern}(?!\w)", body, re.IGNORECASE):
            return mapped.start + match.start()
    return None


def _singulars(name: str) -> set[str]:
    return {name} | {name.removesuffix(end) + one for end, one in _PLURALS if name.endswith(end)}
