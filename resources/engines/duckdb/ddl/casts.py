"""Conversions that give NULL for a value which DuckDB cannot cast."""

from resources.engines.ddl.casts import Attempt, Converter, is_number

_NUMBER_TEXT = r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*"


class DuckDBConverter(Converter):
    def attempt(self, expression: str, kind: str, original: str) -> Attempt:
        value = f"CAST({expression} AS {kind})"
        # DuckDB reads any number's text as any numeric type, so only its size can be at fault.
        too_large = f"regexp_full_match(CAST({original} AS text), '{_NUMBER_TEXT}')"
        cause = f"if({too_large}, 'overflow', 'failed')" if is_number(kind) else "'failed'"
        return Attempt(f"try({value})", f"if(try({value} IS NULL) IS NULL, {cause}, NULL)")
