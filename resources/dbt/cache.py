"""Parses kept on disk by content. A missing or damaged entry is only a miss."""

import contextlib
import gc
import os
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_KEPT = 8


@contextlib.contextmanager
def collection_paused() -> Iterator[None]:
    """Unpickling is several times faster while the garbage collector is off."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@dataclass(frozen=True)
class ParseCache:
    folder: Path

    def get(self, key: str, part: str) -> Any:
        file = self.folder / f"{key}.{part}"
        try:
            with file.open("rb") as stream, collection_paused():
                value = pickle.load(stream)
            os.utime(file)
        except Exception:  # damaged bytes can raise anything
            return None
        return value

    def put(self, key: str, part: str, value: object) -> None:
        draft = self.folder / f"{os.getpid()}.draft"
        with contextlib.suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            with draft.open("wb") as stream:
                pickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)
            draft.replace(self.folder / f"{key}.{part}")
            for old in self.keys(part)[_KEPT:]:
                (self.folder / f"{old}.{part}").unlink()

    def keys(self, part: str) -> list[str]:
        """The most recently used first."""
        try:
            files = sorted(self.folder.glob(f"*.{part}"), key=lambda file: -file.stat().st_mtime)
        except OSError:
            return []
        return [file.stem for file in files]
