"""Sites and photo files for the tests of `edgeface-enroll`."""

from subprocess import CompletedProcess

import cv2
from typer.testing import CliRunner

from edgeface.access.rules import Schedule
from edgeface.access.schedules import parse_spans
from edgeface.errors import EdgefaceError
from edgeface.management.cli import app
from edgeface.management.importing.importer import apply_import, parse_import
from edgeface.management.importing.options import ImportOptions
from edgeface.samples import render_frame
from edgeface.site import schedules
from edgeface.site.database import Site, generate_id
from edgeface.site.doors import save_door
from edgeface.vision.extractor_id import compute_extractor_id
from edgeface.vision.pipeline_config import PipelineConfig
from tests.support.commands import parse_json_lines


def create_lbp_site(directory):
    pipeline_config = PipelineConfig.from_names("lbp")
    return Site.create(directory, pipeline_config, compute_extractor_id(pipeline_config), "Europe/Paris")


def invoke_enroll(directory, *arguments, ok=True, **options):
    """Like `run_enroll`, but in this process."""
    result = CliRunner().invoke(app, ["--site", str(directory), *map(str, arguments)], **options)
    stderr = result.stderr
    if isinstance(result.exception, EdgefaceError):
        stderr += f"error: {result.exception}\n"
    elif result.exception and not isinstance(result.exception, SystemExit):
        raise result.exception
    assert ok is None or (result.exit_code == 0) == ok, result.stdout + stderr
    return CompletedProcess(arguments, result.exit_code, result.stdout, stderr)


def import_path(site, path, **options):
    return apply_import(site, parse_import(site, path, ImportOptions(**options)))


def import_table(site, content, **options):
    """Import `content`, text or bytes, from a file beside the site's directory."""
    path = site.directory.with_name("table")
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return import_path(site, path, **options)


def encode_jpeg(pixels):
    return cv2.imencode(".jpg", pixels)[1].tobytes()


def write_photos(directory, person, numbers=range(5)):
    """Write the sample photos `numbers` of `person`, and return their paths."""
    directory.mkdir(parents=True, exist_ok=True)
    paths = [directory / f"{person}-{number}.jpg" for number in numbers]
    for path, number in zip(paths, numbers, strict=True):
        path.write_bytes(encode_jpeg(render_frame(person, number)))
    return paths


def list_people_json(directory):
    """Return the records of `list --json`, by name."""
    return {person["name"]: person for person in parse_json_lines(invoke_enroll(directory, "list", "--json"))}


def add_offline_door(site, name):
    return save_door(site, generate_id(), name, None, f"certificate of {name}").id


def add_weekly_schedule(site, name, hours="mon-fri 08:00-18:00"):
    schedules.set_schedule(site, name, Schedule(parse_spans(hours)))
    return schedules.get_schedule_id(site, name)
