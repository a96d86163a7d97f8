"""Immediate delivery for commands that restrict access."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from edgeface.access.reasons import describe_reason
from edgeface.commandline import print_warning
from edgeface.site.database import Site
from edgeface.site.doors import is_confirmed, list_doors

NoSyncFlag = Annotated[
    bool, typer.Option("--no-sync", help="Store the change without sending it to the doors now.")
]


def deliver_restriction(site: Site, no_sync: bool) -> None:
    """Send the site's changes to every door that lacks them, and name each door that did not confirm.

    Call it outside any transaction. It fails no command, because the change is already stored.
    """
    doors = [door for door in list_doors(site) if not is_confirmed(site, door)]
    if not doors:
        return
    if no_sync:
        print_warning("The doors learn of this at the next `edgeface-enroll sync`.")
        return
    # Deferred, because it loads NumPy and pydantic, which a site without doors never needs.
    from edgeface.management.sync.network import push_changes
    from edgeface.management.sync.status import list_stored_statuses

    with pause_garbage_collection():
        results = push_changes(site, doors)
        statuses = {status.door.name: status for status in list_stored_statuses(site)}
    failed_names = {result.door for result in results if result.error and not result.restrictions_delivered}
    if confirmed_names := [result.door for result in results if result.door not in failed_names]:
        print_warning(f"In force on {', '.join(confirmed_names)}.")
    for result in results:
        for note in [*result.notes, *(f"fault: {describe_reason(fault)}" for fault in result.faults)]:
            print_warning(f"{result.door}: {note}")
        if result.error and result.restrictions_delivered:
            print_warning(f"{result.door}: other changes were not delivered. {result.error}")
        elif result.error and result.door in statuses:
            restrictions = statuses[result.door].restrictions
            descriptions = [restriction.description for restriction in restrictions[:3]]
            if len(restrictions) > len(descriptions):
                descriptions.append(f"and {len(restrictions) - len(descriptions):,} more")
            summary = f" ({'; '.join(descriptions)})" if descriptions else ""
            print_warning(f"{result.door}: not confirmed{summary}. {result.error}")
    if failed_names:
        print_warning("`edgeface-enroll sync` tries again, and so does a running `web` or `serve`.")


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """For bundles, imports and exports: many small objects without cycles, which are slow to scan."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
