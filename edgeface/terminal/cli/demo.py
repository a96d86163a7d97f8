"""The `edgeface demo` command."""

import typer

from edgeface.terminal.demo import run_demo

app = typer.Typer()


@app.command("demo")
def show_demo() -> None:
    """Show members, strangers, a print and a screen at a door. Needs no camera or setup."""
    run_demo()
