"""The callback through which a long job reports its progress."""

from collections.abc import Iterable
from typing import Protocol


class Progress(Protocol):
    def __call__[Item](self, items: Iterable[Item], label: str, total: int) -> Iterable[Item]: ...


def ignore_progress[Item](items: Iterable[Item], label: str, total: int) -> Iterable[Item]:
    return items
