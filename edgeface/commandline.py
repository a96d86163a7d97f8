"""What both commands share: results on standard output, the rest on standard error."""

import importlib
import io
import json
import sqlite3
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from edgeface.errors import EdgefaceError

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]

_JSON_BATCH_SIZE = 500

# A name or a path may hold an escape sequence; a terminal must display it, not interpret it.
_VISIBLE_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(10), *range(11, 32), *range(127, 160))}


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version  # Slow to import.

        print_message(f"edgeface {version('edgeface')}")
        raise typer.Exit


VersionFlag = Annotated[
    bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
]


def create_app(summary: str | None = None, group_class: type[TyperGroup] | None = None) -> typer.Typer:
    return typer.Typer(
        cls=group_class,
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


def create_lazy_app(
    summary: str, package: str, summaries_by_module: Mapping[str, Mapping[str, str]]
) -> typer.Typer:
    """Create an app that imports a subcommand from `package`.MODULE.app only when it is invoked.

    `summaries_by_module` maps each module to its commands and their lines in `--help`.
    """
    module_by_command = {name: module for module, names in summaries_by_module.items() for name in names}

    class LazyGroup(TyperGroup):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options)
            for name, module in module_by_command.items():
                self.commands[name] = TyperCommand(name, short_help=summaries_by_module[module][name])

        def resolve_command(self, ctx: Any, args: list[str]) -> Any:
            if module := module_by_command.get(args[0]):
                module_app = importlib.import_module(f"{package}.{module}").app
                self.commands[args[0]] = typer.main.get_group(module_app).commands[args[0]]
            return super().resolve_command(ctx, args)

    return create_app(summary, LazyGroup)


def run_app(app: typer.Typer) -> None:
    """Run `app`. An expected error becomes one line on standard error and exit status 1."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    try:
        app()
    except (EdgefaceError, OSError, sqlite3.DatabaseError) as error:
        print_warning(f"error: {error}")
        raise SystemExit(1) from None


def print_message(text: str) -> None:
    print(text.translate(_VISIBLE_CONTROLS))


def print_warning(text: str) -> None:
    print(text.translate(_VISIBLE_CONTROLS), file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value))


def print_json_lines(values: Iterable[object]) -> None:
    """Print in batches, because standard output is line-buffered."""
    for batch in batched(map(json.dumps, values), _JSON_BATCH_SIZE, strict=False):
        print("\n".join(batch))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. Rich's own tables take seconds on ten thousand rows."""
    columns = [_pad_column([str(cell) for cell in column]) for column in zip(header, *rows, strict=True)]
    print("\n".join(map(str.rstrip, map("  ".join, zip(*columns, strict=True)))))


def _pad_column(cells: list[str]) -> list[str]:
    """Escape control characters, and pad each cell to the column's width on a terminal."""
    visible = {cell: cell if cell.isprintable() else cell.translate(_VISIBLE_CONTROLS) for cell in set(cells)}
    widths = {cell: _measure_width(text) for cell, text in visible.items()}
    max_width = max(widths.values())
    padded = {cell: text + " " * (max_width - widths[cell]) for cell, text in visible.items()}
    return [padded[cell] for cell in cells]


def _measure_width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def track_progress[Item](items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
    """Yield the items, under a progress bar when standard error is a terminal."""
    if not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        yield from bar.track(items, total=total, description=label)
