"""The `edgeface-enroll` command. Only the module of the invoked subcommand is imported."""

from pathlib import Path
from typing import Annotated

import typer

from edgeface.commandline import VersionFlag, create_lazy_app, run_app

SUMMARIES_BY_MODULE = {
    "sites": {
        "init": "Create a site.",
        "template": "Change the site's template or detector.",
        "settings": "Show or change the site's settings.",
        "check": "Check the site's database for corruption.",
    },
    "console": {"web": "Open the console in a browser.", "serve": "Run the console and the API as a server."},
    "enrollment": {"add": "Enroll a person, or add photos to an enrolled person."},
    "importing": {"import": "Import people, photos or rules from a spreadsheet or directory."},
    "identification": {"identify": "Identify the largest face in each photo."},
    "people": {
        "list": "List the people.",
        "show": "Show one person.",
        "remove": "Erase a person's photos, templates, cards, PINs and name.",
        "rename": "Change a person's name.",
        "suspend": "Deny a person access, without erasing anything.",
        "resume": "End a suspension.",
        "dates": "Set a visitor's first and last day.",
        "access": "Give a person every door, only their groups' doors, or none.",
        "consent": "Record or withdraw a person's consent to face enrollment.",
        "export": "Write all data held on a person to a ZIP file.",
    },
    "credentials": {"card": "Add or remove a card.", "pin": "Set or remove a PIN."},
    "guests": {"guest": "Manage guests' temporary PINs."},
    "who": {"who": "Show who may enter which door, and when."},
    "groups": {"group": "Manage groups: who may use which doors, and when."},
    "rules": {
        "door-rules": "Show or set a door's mode and unlocked hours.",
        "schedule": "Manage weekly schedules.",
        "holiday": "Manage days on which schedules do not apply.",
    },
    "doors": {
        "door": "Pair, list and remove doors.",
        "unlock": "Release a door's lock for its unlock time.",
        "lockdown": "Start or end a lockdown.",
    },
    "sync": {
        "sync": "Send each door its people and rules, and collect its events.",
        "status": "Show each door's health and undelivered changes.",
    },
    "events": {"events": "Show or export the collected events."},
    "alarms": {"alarms": "Show and acknowledge alarms."},
    "reports": {"report": "Export the attendance report."},
    "backup": {"backup": "Save the site in one encrypted file.", "restore": "Restore a site from a backup."},
    "tuning": {
        "label": "Record who really made a face attempt.",
        "tune": "Report the error rates and recommend a threshold.",
    },
    "evaluation": {"evaluate": "Compare the templates on a directory of labelled photos."},
    "accounts": {"user": "Manage the server's accounts."},
    "tokens": {"token": "Manage API tokens."},
    "alerts": {"alert": "Manage alert destinations."},
    "change_log": {"changes": "Show who changed what."},
}

app = create_lazy_app("Enroll people, sync doors and tune thresholds.", __name__, SUMMARIES_BY_MODULE)


@app.callback()
def select_site(
    context: typer.Context,
    site: Annotated[Path, typer.Option(envvar="EDGEFACE_SITE", help="The site's directory.")] = Path("site"),
    version: VersionFlag = False,
) -> None:
    context.obj = site


def main() -> None:
    run_app(app)
