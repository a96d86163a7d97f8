"""Numbered pages of a long list."""

from dataclasses import dataclass
from urllib.parse import urlencode

from flask import request

PAGE_SIZE = 50


@dataclass(frozen=True)
class Page:
    number: int
    """Starts at 1."""
    last_number: int
    item_count: int
    """The length of the whole list."""
    size: int

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size

    def build_url(self, number: int) -> str:
        """Return the relative URL of page `number`, with the current request's other parameters."""
        return "?" + urlencode({**request.args.to_dict(), "page": number})


def get_requested_page(item_count: int, size: int = PAGE_SIZE) -> Page:
    """Return the page that the `page` query parameter selects, clamped to the valid range."""
    last_number = max(1, -(-item_count // size))
    return Page(min(max(1, request.args.get("page", 1, int)), last_number), last_number, item_count, size)
