"""Writing a file so that nobody reads half of it, and a failure leaves the old one whole."""

import os
import shutil
from pathlib import Path


def replace_file(path: Path, content: bytes, *, keep_mode: bool = False) -> None:
    """Makes missing folders. With `keep_mode`, a file that exists keeps its permissions."""
    keep_mode = keep_mode and path.exists()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        draft.touch(mode=0o600 if keep_mode else 0o666)
        draft.write_bytes(content)
        if keep_mode:
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
