"""dbmate, whose file may hold several pairs of sections."""

from remediation_defs.kinds.schema_change.change_files.formats.sections import without_sections


def up_section(text: str) -> str:
    return without_sections(text, r"--[ \t]*migrate:down\b", r"--[ \t]*migrate:up\b")
