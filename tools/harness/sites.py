"""A site with synthetic people, for tests and benchmarks."""

import secrets
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from edgeface.management.sync.pairing import add_door
from edgeface.site.database import Site
from edgeface.site.doors import Door
from edgeface.site.faces import NewSample, add_samples
from edgeface.site.people import add_person
from edgeface.vision.extractor_id import compute_extractor_id
from edgeface.vision.pipeline_config import PipelineConfig
from edgeface.vision.vectors import quantize_vectors
from tools.harness.terminal import Terminal

TEMPLATE_BYTES = 256


def create_synthetic_site(directory: Path, template: str = "lbp") -> Site:
    pipeline_config = PipelineConfig.from_names(template)
    return Site.create(directory, pipeline_config, compute_extractor_id(pipeline_config))


def add_people(site: Site, names: Iterable[str]) -> list[str]:
    """Enroll each name with one random template, seeded by the name. Returns the subject ids."""
    ids, extractor_id = [], site.get_setting("extractor_id")
    with site.write():
        for name in names:
            template = quantize_vectors(
                np.random.default_rng(list(name.encode())).normal(size=TEMPLATE_BYTES)
            )
            ids.append(add_person(site, name))
            add_samples(site, ids[-1], [NewSample(name, 1.0, template, b"chip")], extractor_id)
    return ids


def add_members(site: Site, count: int) -> None:
    """Add `Person 0` and so on, each with a random reference, a card and a PIN hash, but no sample."""
    references = quantize_vectors(np.random.default_rng(0).normal(size=(count, TEMPLATE_BYTES)))
    with site.write() as db:
        for index, reference in enumerate(references):
            subject_id, card = add_person(site, f"Person {index}"), index + 1
            db.execute("INSERT INTO face_references VALUES (?, ?)", (subject_id, reference.tobytes()))
            db.execute(
                "INSERT INTO cards (value, number, subject_id) VALUES (?, ?, ?)", (card, card, subject_id)
            )
            db.execute(
                "INSERT INTO pins (hash, subject_id, duress) VALUES (?, ?, 0)",
                (f"1${secrets.token_hex(16)}", subject_id),
            )


def pair_terminal(site: Site, name: str, terminal: Terminal) -> Door:
    return add_door(site, name, terminal.address, terminal.create_code())
