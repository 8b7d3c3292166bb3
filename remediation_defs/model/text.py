"""Reading the files that people write, however their editor saved them."""

import codecs
from pathlib import Path, PurePath

from remediation_defs.model.errors import BadInput

_LARGEST_BYTES = 1_000_000_000
_CHUNK_BYTES = 2**20
# UTF-32 first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path, largest: int = _LARGEST_BYTES) -> str:
    """The file's text, with no byte-order mark and with LF line endings."""
    return decode_text(read_bytes(path, largest), path)


def read_bytes(path: Path, largest: int = _LARGEST_BYTES) -> bytes:
    try:
        return bytes(_read_bytes(path, largest))
    except OSError as error:
        raise BadInput(
            "unreadable_file", f"Cannot read {path}: {error.strerror}.", "Check the path."
        ) from error


def decode_text(data: bytes, path: PurePath) -> str:
    """Like `read_text`, for a file whose bytes are at hand."""
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(
            "unreadable_file", f"{path}, line {line}, is not UTF-8 text.", "Save it as UTF-8."
        ) from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decode_any(content: bytes) -> str:
    """Never fails. UTF-8 comes back exactly, with its byte-order mark and its line endings."""
    if (encoding := _encoding(content)) != "utf-8-sig":
        return content.decode(encoding, errors="replace")
    try:
        return content.decode()
    except UnicodeDecodeError:
        return content.decode("latin-1")


def _read_bytes(path: Path, largest: int) -> bytearray:
    """A pipe has no size, so the limit is checked while reading too."""
    data, size = bytearray(), path.stat().st_size
    with path.open("rb") as file:
        while max(size, len(data)) <= largest:
            if not (chunk := file.read(_CHUNK_BYTES)):
                return data
            data += chunk
    raise BadInput(
        "file_too_large",
        f"{path} is over the limit of {largest / 1e6:,g} MB.",
        "Check that it is the right file, or split it.",
    )


def _encoding(data: bytes | bytearray) -> str:
    for mark, name in _MARKS:
        if data.startswith(mark):
            return name
    if b"\0" in data[:2]:
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8-sig"
