"""A report's sections, and writing them as one self-contained HTML file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from jinja2 import Template

from edgeface.management.tuning.analysis import Plot
from edgeface.storage.files import open_output


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    """One paragraph a line."""
    tables: list[Table] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)


def write_report(path: Path, title: str, sections: Sequence[Section]) -> None:
    source = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    page = Template(source, autoescape=True).render(title=title, sections=sections, created_at=datetime.now())
    with open_output(path) as file:
        file.write(page.encode(errors="replace"))
