"""Counts and lists as they stand in a sentence."""

from collections.abc import Iterable


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def first_few(names: Iterable[str], most: int) -> str:
    """In the given order, and how many more there are."""
    every = list(names)
    more = f" and {len(every) - most} more" if len(every) > most else ""
    return ", ".join(every[:most]) + more
