import json

import cv2
import numpy as np
import pytest

from edgeface import samples
from edgeface.access.events import Event, Kind
from edgeface.access.rules import Mode, Rules
from edgeface.biometrics.gallery import Gallery
from edgeface.protocol.audit_log import AuditLog
from edgeface.protocol.bundle import Bundle, pack_bundle
from edgeface.terminal.config import load_config, restore_settings
from edgeface.terminal.diagnostics import doctor
from edgeface.terminal.diagnostics.doctor import Level, board, camera, feedback
from edgeface.terminal.diagnostics.doctor import state as state_checks
from edgeface.terminal.recognizer.messages import BACKGROUND_FILE_NAME
from edgeface.terminal.storage.state import DoorState
from edgeface.vision.extractor_id import compute_extractor_id
from edgeface.vision.pipeline_config import PipelineConfig
from tests.devices.virtual_outputs import VirtualDisplay, VirtualSoundCard
from tests.support.commands import parse_json_lines, run_command

WIEGAND = "[pins]\nwiegand_d0 = 20\nwiegand_d1 = 21"
OSDP = '[osdp]\nport = "/dev/absent"\nsecure_channel = false\nrole = "{}"'


def store_bundle(state, template="lbp", extractor_id=None, mode=Mode.ANY):
    pipeline_config = PipelineConfig.from_names(template)
    gallery = Gallery(
        (), np.zeros((0, 256), np.int8), extractor_id or compute_extractor_id(pipeline_config), 0.5
    )
    state.store_bundle(pack_bundle(Bundle(pipeline_config, gallery, Rules(mode=mode))))


def write_frame(directory, image):
    directory.mkdir()
    cv2.imwrite(str(directory / "1.png"), image)
    return directory


@pytest.fixture
def state(tmp_path):
    state = DoorState(tmp_path / "state")
    store_bundle(state)
    AuditLog(state.audit_path).append([Event(Kind.NOTICE, 0)])
    return state


@pytest.fixture
def list_findings(state, tmp_path):
    def run_checks(*checks, settings="", level=Level.FAULT):
        """Run `checks`, and return the text and the fix of each finding at `level`."""
        (tmp_path / "door.toml").write_text(settings, encoding="utf-8")
        config = load_config(tmp_path / "door.toml", state=state.directory)
        findings = doctor.iter_findings({check.__name__: check for check in checks}, config)
        return [f"{finding.text} {finding.fix}" for _, finding in findings if finding.level is level]

    return run_checks


def test_doctor_healthy_door_passes_and_changes_nothing(state, tmp_path):
    frames = write_frame(tmp_path / "frames", np.zeros((120, 160, 3), np.uint8))
    contents = {path: path.read_bytes() for path in state.directory.iterdir()}
    flags = ["--state", state.directory, "--camera", frames, "--pins", "mock"]
    findings = parse_json_lines(run_command("edgeface", "doctor", *flags, "--json"))
    check_names = {finding["check"] for finding in findings}
    assert check_names >= {"camera", "pins", "clock", "storage", "models", "permissions", "speed", "liveness"}
    assert all(finding["fix"] for finding in findings if finding["level"] != "ok")
    assert all(text in str(findings) for text in ("160x120", "too small", "almost black"))
    assert {path: path.read_bytes() for path in state.directory.iterdir()} == contents


def test_doctor_fault_fails_command_after_remaining_checks(tmp_path):
    flags = ["--state", tmp_path / "new", "--camera", "picam", "--pins", "mock"]
    result = run_command("edgeface", "doctor", *flags, ok=False)
    assert "Use auto, picamera" in result.stdout and "template takes" in result.stdout
    assert "1 fault" in result.stderr
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("corrupt_state", "expected"),
    [
        (lambda state: state.directory.chmod(0o755), "chmod 700"),
        (lambda state: state.audit_path.write_bytes(b"x" * 5000), "new log"),
        (lambda state: state.spare_path.write_bytes(b"x"), "edgeface-enroll sync"),
        (lambda state: store_bundle(state, "lbp+sface"), "yunet, sface"),
    ],
)
def test_state_fault_is_reported_once_with_fix(state, list_findings, corrupt_state, expected):
    corrupt_state(state)
    [fault] = list_findings(
        state_checks.check_permissions,
        state_checks.check_storage,
        state_checks.check_people,
        state_checks.check_models,
    )
    assert expected in fault


def test_check_storage_reports_full_disk(list_findings, monkeypatch):
    monkeypatch.setattr(state_checks, "MIN_FREE_BYTES", 10**18)
    assert "MB are free" in list_findings(state_checks.check_storage)[0]


def test_check_settings_reports_secret_missing_after_restore(state, list_findings):
    restore_settings(load_config(state=state.directory), json.dumps({"omitted": ["mqtt.password"]}))
    assert "Set password under [mqtt]" in list_findings(state_checks.check_settings)[0]


@pytest.mark.parametrize(
    ("mode", "settings", "expected"),
    [
        (Mode.FACE_AND_CARD, "", "no reader"),
        (Mode.PIN, OSDP.format("reader"), "no reader"),
        (Mode.FACE, "[camera]\nsource = false", "camera is off"),
        (Mode.FACE_AND_CARD, WIEGAND, None),
        (Mode.CARD, OSDP.format("controller"), None),
        (Mode.ANY, "", None),
    ],
)
def test_check_inputs_reports_input_that_mode_requires(state, list_findings, mode, settings, expected):
    store_bundle(state, mode=mode)
    faults = list_findings(state_checks.check_inputs, settings=settings)
    assert [expected in fault for fault in faults] == ([True] if expected else [])


@pytest.mark.usefixtures("passive_classifier")
def test_check_liveness_notes_missing_classifier_and_background(state, list_findings, prepared):
    classifier, background = list_findings(state_checks.check_liveness, level=Level.NOTE)
    assert "passive classifier" in classifier and "no background" in background
    state.models_directory.symlink_to(prepared)
    (state.directory / BACKGROUND_FILE_NAME).touch()
    assert not list_findings(state_checks.check_liveness, level=Level.NOTE)


def test_check_osdp_reports_missing_port_and_plaintext(list_findings):
    assert "/dev/absent" in list_findings(board.check_osdp, settings=OSDP.format("controller"))[0]
    assert (
        "secure channel"
        in list_findings(board.check_osdp, settings=OSDP.format("reader"), level=Level.NOTE)[0]
    )


@pytest.mark.parametrize(
    ("rotation", "expected"), [(0, "rotation = 180"), (90, "rotation = 180"), (180, None)]
)
def test_check_camera_reports_inverted_camera(list_findings, monkeypatch, tmp_path, rotation, expected):
    monkeypatch.setattr(camera, "SAMPLE_SECONDS", 0.01)
    write_frame(tmp_path / "frames", np.rot90(samples.render_frame(5, 0), 2))
    settings = f"[camera]\nsource = '{tmp_path / 'frames'}'\nrotation = {rotation}"
    faults = list_findings(camera.check_camera, settings=settings)
    assert [expected in fault for fault in faults] == ([True] if expected else [])


@pytest.mark.parametrize(
    ("settings", "level", "expected"),
    [
        ("[screen]\ndevice = '/dev/fb1'\nrotation = 90", Level.OK, "240x320"),
        ("[screen]\ndevice = '/dev/fb7'", Level.FAULT, "Cannot open /dev/fb7"),
        ("[screen]\ndevice = '/dev/fb1'\nfont = 'door.toml'", Level.FAULT, "not a readable TrueType"),
        ("[screen]\ndevice = '/dev/fb1'\n[prompts]\ngranted = 'Hi 欢迎'", Level.FAULT, "cannot draw: 欢 迎."),
        ("[voice]\ndevice = 'virtual'", Level.OK, "accepts sound"),
        ("[voice]\ndevice = 'absent'", Level.FAULT, "ALSA device absent"),
        ("[voice]\ndevice = 'virtual'\ndirectory = 'absent'", Level.FAULT, "not a directory"),
        ("[voice]\ndevice = 'virtual'\n[prompts]\nturn = 'Kopf drehen'", Level.NOTE, "silent: turn"),
        ("[camera]\nsource = false\n[pins]\nlamp = 12", Level.FAULT, "needs the camera"),
        ("[lamp]\nhold_seconds = 60", Level.NOTE, "Set lamp under [pins]"),
    ],
)
def test_feedback_checks_report_each_part(list_findings, monkeypatch, tmp_path, settings, level, expected):
    display = VirtualDisplay(tmp_path, monkeypatch)
    if "[voice]" in settings:
        VirtualSoundCard(tmp_path, monkeypatch)
    checks = (feedback.check_screen, feedback.check_voice, feedback.check_lamp)
    [finding] = list_findings(*checks, settings=settings, level=level)
    assert expected in finding
    assert (display.read_pixels() == 0x55).all()


def test_measure_latency_reports_unknown_extractor(state, list_findings):
    store_bundle(state, extractor_id="lbp/haar/other")
    assert "same version" in list_findings(camera.measure_latency)[0]


def test_run_checks_library_that_kills_its_process_skips_camera(monkeypatch, state):
    monkeypatch.setattr(board, "LIBRARIES", "os; os.kill(os.getpid(), 9)")
    findings = dict(doctor.run_checks(load_config(state=state.directory, pins="mock")))
    assert "Killed" in findings["libraries"].text
    assert not findings.keys() & {"camera", "speed"}


@pytest.mark.parametrize(
    ("soc", "rp1", "bcm2835", "is_fault"),
    [
        ("bcm2712", "N", "Y", False),
        ("bcm2712", "Y", "N", True),
        ("bcm2711", "Y", "N", False),
        ("bcm2711", "N", "Y", True),
    ],
)
def test_check_pins_reads_only_header_driver(
    list_findings, monkeypatch, tmp_path, soc, rp1, bcm2835, is_fault
):
    monkeypatch.setattr(board, "SYSFS", tmp_path)
    monkeypatch.setattr(board, "is_service_running", lambda: True)
    attributes = {
        "class/hwmon/hwmon1/in0_lcrit_alarm": "1\n",
        "firmware/devicetree/base/compatible": f"raspberrypi,model-b\0brcm,{soc}\0",
        "module/pinctrl_rp1/parameters/persist_gpio_outputs": f"{rp1}\n",
        "module/pinctrl_bcm2835/parameters/persist_gpio_outputs": f"{bcm2835}\n",
    }
    for name, value in attributes.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(value)
    power_fault, *pin_faults = list_findings(board.check_power, board.check_pins)
    assert "too low" in power_fault
    assert ["strict_gpiod" in fault for fault in pin_faults] == [True] * is_fault
