"""Snowflake stores a plain name in capitals, and keeps any other spelling only in quotes."""

import re
from collections.abc import Collection

from remediation_defs.model.relation import Column
from resources.engines.engine import Engine
from resources.engines.sql_text import word_pattern


class SnowflakeEngine(Engine):
    def as_written(self, column: Column) -> Column:
        return Column(column.name.lower(), column.type) if column.name.isupper() else column

    def respell(self, sql: str, columns: Collection[str]) -> str:
        """With a column named UserId, `"order", UserId` becomes `"ORDER", "UserId"`."""
        text = re.sub(r'"[a-z_][a-z0-9_]*"', lambda match: match[0].upper(), sql)
        mixed = {name for name in columns if not name.islower()}

        def exact(match: re.Match[str]) -> str:
            bare = match[0] in mixed and not text[: match.start()].endswith('"')
            return self.quote(match[0]) if bare else match[0]

        return word_pattern(mixed).sub(exact, text)


ENGINE = SnowflakeEngine("snowflake")
