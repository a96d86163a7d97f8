"""For any sequence of operations, nobody can open a door that no explicit input gave them.

The model holds the grants of each person. Only an explicit input adds one.
"""

import random
import sqlite3
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import UTC, datetime

import pytest

from edgeface.access.decision import find_denial_reason
from edgeface.management.importing.importer import apply_import, parse_import, plan_import
from edgeface.management.importing.options import ImportOptions
from edgeface.management.importing.tables import UnmappedColumnsError
from edgeface.management.services import groups as group_service
from edgeface.management.services.people import create_person, remove_person, update_person
from edgeface.site import groups, people
from edgeface.site.door_rules import build_rules
from tests.support.sites import add_offline_door

NAMES = ["Ann Lee", "Bob Ray", "Zoë Müller", "Wei Li"]
SPELLINGS = [str, str.upper, lambda name: ", ".join(name.split()[::-1]), lambda name: name.replace(" ", "_")]
GROUPS = ["Staff", "Lab", "Roof"]
BLANK_CELLS = ["", "n/a", "-", "#N/A", " "]
EVERY_DOOR = "all doors"
OPERATION_COUNT = 60


@dataclass
class Model:
    grants: dict[str, set[str]] = field(default_factory=dict)
    """By name: the groups that were last given, or EVERY_DOOR."""
    blocked_names: set[str] = field(default_factory=set)
    permits: dict[str, set[str]] = field(default_factory=dict)
    """By group: its door ids."""

    def build_default_grants(self):
        return set() if self.permits else {EVERY_DOOR}

    def compute_doors(self, name, door_ids):
        grants = set() if name in self.blocked_names else self.grants.get(name, set())
        return (
            set(door_ids)
            if EVERY_DOOR in grants
            else {door for group in grants for door in self.permits[group]}
        )


class Scenario:
    def __init__(self, site, seed):
        self.site, self.rng, self.model = site, random.Random(seed), Model()
        self.door_ids = [add_offline_door(site, name) for name in ("Front", "Lab", "Roof")]
        self.tables, self.backups = [], []

    def find_id(self, name):
        return next((p.id for p in people.list_people(self.site) if self.identify_person(p) == name), None)

    def identify_person(self, person):
        words = set(person.name.casefold().replace(",", "").replace("_", " ").split())
        return next(name for name in NAMES if set(name.casefold().split()) == words)

    def import_new_table(self):
        rng = self.rng
        heading = rng.choice(["Groups", "Groups", "Groups", "Department", None])
        cells = [*BLANK_CELLS, *GROUPS, "Staff; Lab", "none", EVERY_DOOR]
        rows = [
            (
                name,
                rng.choice(SPELLINGS)(name),
                rng.choice(cells),
                rng.choice(["", "active", "active", "left"]),
            )
            for name in rng.sample(NAMES, rng.randint(1, len(NAMES)))
        ]
        self.tables.append((heading, rows))
        self.import_table(heading, rows)

    def import_old_table(self):
        if self.tables:
            self.import_table(*self.rng.choice(self.tables))

    def import_table(self, heading, rows):
        lines = [
            f"name\tstatus\t{heading or 'email'}",
            *(f"{text}\t{status}\t{cell}" for _, text, cell, status in rows),
        ]
        path = self.site.directory.with_name("table")
        path.write_text("\n".join(lines), encoding="utf-8")
        readmit, is_dry_run = self.rng.random() < 0.15, self.rng.random() < 0.15
        source = parse_import(self.site, path, ImportOptions(readmit=readmit))
        if is_dry_run:
            plan_import(self.site, source)
            return
        apply_import(self.site, source)
        model = self.model
        default_grants = set() if heading == "Groups" else model.build_default_grants()
        for name, _, cell, status in rows:
            is_skipped = name in model.blocked_names and not readmit
            if is_skipped and not (status == "left" and name in model.grants):
                continue
            model.grants.setdefault(name, set(default_grants))
            if heading == "Groups" and cell not in BLANK_CELLS:
                model.grants[name] = set(cell.split("; ")) - {"none"}
                for group in model.grants[name] - {EVERY_DOOR}:
                    model.permits.setdefault(group, set())
            model.blocked_names = model.blocked_names - {name} | ({name} if status == "left" else set())

    def add_person(self):
        if not self.find_id(name := self.rng.choice(NAMES)):
            create_person(self.site, name)
            self.model.grants[name] = self.model.build_default_grants()
            self.model.blocked_names.discard(name)

    def edit_person(self):
        if not (subject_id := self.find_id(name := self.rng.choice(NAMES))):
            return
        match self.rng.choice(["remove", "suspend", "resume", "access"]):
            case "remove":
                remove_person(self.site, subject_id)
                del self.model.grants[name]
                self.model.blocked_names.add(name)
            case "suspend":
                update_person(self.site, subject_id, {"suspended": True})
                self.model.blocked_names.add(name)
            case "resume":
                update_person(self.site, subject_id, {"suspended": False})
                self.model.blocked_names.discard(name)
            case "access":
                names = {group for group in self.model.permits if self.rng.random() < 0.4}
                group_ids = [groups.get_group_id(self.site, group) for group in names]
                update_person(self.site, subject_id, {"group_ids": group_ids})
                self.model.grants[name] = names

    def edit_group(self):
        name, door_id = self.rng.choice(GROUPS), self.rng.choice(self.door_ids)
        group_id = groups.ensure_group(self.site, name)
        self.model.permits.setdefault(name, set()).add(door_id)
        group_service.allow_door(self.site, group_id, door_id, None)
        if self.rng.random() < 0.4:
            group_service.remove_group(self.site, group_id)
            del self.model.permits[name]
            for grants in self.model.grants.values():
                grants.discard(name)

    def create_backup(self):
        self.backups.append((self.site.db.serialize(), deepcopy(self.model)))

    def restore_backup(self):
        if self.backups:
            content, model = self.rng.choice(self.backups)
            backup = sqlite3.connect(":memory:")
            backup.deserialize(content)
            backup.backup(self.site.db)
            backup.close()
            self.model = deepcopy(model)

    def list_openings(self):
        """Return each (name, door id) that a door's own decision function grants."""
        names = {person.id: self.identify_person(person) for person in people.list_people(self.site)}
        return {
            (names[subject.id], door_id)
            for door_id in self.door_ids
            for rules in [build_rules(self.site, door_id)]
            for subject in rules.subjects
            if find_denial_reason(subject, rules, datetime.now(UTC)) is None
        }


@pytest.mark.parametrize("seed", range(12))
def test_random_operations_grant_exactly_the_explicitly_given_doors(site, seed):
    scenario = Scenario(site, seed)
    operations = [
        *[scenario.import_new_table, scenario.import_old_table, scenario.edit_person, scenario.edit_person]
        * 2,
        *(
            scenario.add_person,
            scenario.edit_group,
            scenario.edit_group,
            scenario.create_backup,
            scenario.restore_backup,
        ),
    ]
    opening_count = 0
    for step in range(OPERATION_COUNT):
        with suppress(UnmappedColumnsError):
            scenario.rng.choice(operations)()
        expected = {
            (name, door) for name in NAMES for door in scenario.model.compute_doors(name, scenario.door_ids)
        }
        assert scenario.list_openings() == expected, step
        opening_count += len(expected)
    assert opening_count
