"""Tables as Markdown and plots as PNG, in one directory."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

Lines = Mapping[str, tuple[ArrayLike, ArrayLike]]
"""By name, the x values and the fractions to plot over them."""


def format_mean_percent(fractions: ArrayLike) -> str:
    return f"{100 * np.mean(np.asarray(fractions)):.1f}"


class Report:
    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self._tables_path = directory / "tables.md"
        self._tables_path.write_text("", encoding="utf-8")

    def write_text(self, text: str) -> None:
        print(text, end="\n\n", flush=True)
        with self._tables_path.open("a", encoding="utf-8") as file:
            file.write(text + "\n\n")

    def write_table(self, title: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
        lines = [header, ["---"] * len(header), *rows]
        self.write_text(f"### {title}\n\n" + "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines))

    def write_plot(self, name: str, x_label: str, panels: Mapping[str, Lines], scale: str = "linear") -> None:
        figure = Figure(figsize=(4.6 * len(panels), 3.8), layout="constrained")
        for index, (title, lines) in enumerate(panels.items(), start=1):
            axes = figure.add_subplot(1, len(panels), index)
            for label, (x, fractions) in lines.items():
                axes.plot(x, 100 * np.asarray(fractions), label=label)
            axes.set(title=title, xlabel=x_label, ylabel="%", xscale=scale)
            axes.grid(alpha=0.3)
            axes.legend(fontsize="small")
        figure.savefig(self.directory / f"{name}.png", dpi=110)
        self.write_text(f"![{name}]({name}.png)")
