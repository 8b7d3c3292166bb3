"""Text as an SQL string, for statements that take no parameters."""


def literal(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"
