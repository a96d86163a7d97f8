import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from edgeface.errors import EdgefaceError
from edgeface.management.cli import app as cli_app
from edgeface.management.services.accounts import authenticate_account
from edgeface.management.services.people import create_person
from edgeface.site.accounts import disable_server_credentials, list_accounts
from edgeface.site.change_log import Actor, Source, get_login_name, set_actor_context
from edgeface.site.tokens import find_enabled_token
from tools.stress.server import WebhookReceiver

PASSWORD = " pässword with spaces "


@pytest.fixture
def run_cli(site):
    def run_cli(*arguments, stdin=None):
        result = CliRunner().invoke(
            cli_app, ["--site", str(site.directory), *arguments], stdin, catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        return result

    return run_cli


def parse_json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize(("encoding", "line_ending"), [("utf-8", ""), ("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_user_add_reads_password_from_standard_input(site, run_cli, encoding, line_ending):
    run_cli("user", "add", "Ann", "--role", "operator", stdin=(PASSWORD + line_ending).encode(encoding))
    account = authenticate_account(site, "ann", PASSWORD)
    assert account.role == "operator"
    assert account.password_hash.startswith("$argon2id$")


@pytest.mark.parametrize(
    ("stdin", "message"),
    [
        (b"", "10 to 256"),
        (b"short\n", "10 to 256"),
        (b"x" * 5000, "10 to 256"),
        (b"p\xe4ssword 123", "UTF-8"),
    ],
    ids=range(4),
)
def test_user_add_rejects_unusable_password(site, run_cli, stdin, message):
    with pytest.raises(EdgefaceError, match=message):
        run_cli("user", "add", "Ann", "--role", "admin", stdin=stdin)
    assert not list_accounts(site)


def test_user_commands_update_account_and_are_logged(site, run_cli):
    run_cli("user", "add", "Ann", "--role", "viewer", stdin=PASSWORD)
    with pytest.raises(EdgefaceError, match="already"):
        run_cli("user", "add", "ANN", "--role", "admin", stdin=PASSWORD)
    run_cli("user", "role", "ann", "admin")
    run_cli("user", "password", "ann", stdin="a new password")
    disable_server_credentials(site)
    assert parse_json_lines(run_cli("user", "list", "--json")) == [
        {"name": "Ann", "role": "admin", "totp": False, "enabled": False}
    ]
    run_cli("user", "enable", "ann")
    assert authenticate_account(site, "Ann", "a new password")
    with set_actor_context(Actor(Source.CONSOLE, "Ann")):
        run_cli("token", "create", "payroll", "--role", "viewer")
    assert "payroll" in run_cli("user", "remove", "Ann").stderr
    change = parse_json_lines(run_cli("changes", "--json"))[-1]
    assert [change[key] for key in ("source", "actor", "action", "detail")] == [
        "command_line",
        get_login_name(),
        "account.remove",
        "Ann",
    ]
    assert "account.role" in run_cli("changes").stdout


def test_token_create_prints_secret_once_and_stores_only_digest(site, run_cli):
    secret = run_cli("token", "create", "payroll", "--role", "viewer").stdout.split()[-1]
    assert find_enabled_token(site, secret).role == "viewer"
    assert secret not in run_cli("token", "list", "--json").output + run_cli("token", "list").output
    assert secret.encode() not in (site.directory / "site.db").read_bytes()
    run_cli("token", "revoke", "Payroll")
    assert find_enabled_token(site, secret) is None


def test_alert_commands_add_test_list_and_remove_rule(site, run_cli):
    create_person(site, "Ann Lee")
    with WebhookReceiver() as webhook:
        run_cli(
            "alert",
            "add",
            webhook.url,
            "--on",
            "duress",
            "--person",
            "ann lee",
            "--hours",
            "weekends all day",
        )
        run_cli("alert", "test", "1")
        assert len(webhook.notifications) == 1
    json_result, table_result = run_cli("alert", "list", "--json"), run_cli("alert", "list")
    assert parse_json_lines(json_result)[0]["kinds"] == ["duress", "arrival"]
    assert "arrival of Ann Lee" in table_result.stdout
    assert "secret-path" not in json_result.output + table_result.output
    run_cli("alert", "remove", "1")
    assert not run_cli("alert", "list", "--json").stdout


def test_serve_command_imports_no_image_or_workbook_library():
    code = "import sys, edgeface.management.cli.console; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "flask" in modules
    assert not {"apprise", "cv2", "onnxruntime", "PIL", "python_calamine", "zeroconf"} & set(modules)
