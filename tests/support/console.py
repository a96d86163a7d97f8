"""Clients for the console: in-process, a real `edgeface-enroll web`, and Chromium."""

import html
import re
import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from edgeface.management.web.app import create_app
from edgeface.management.web.auth import Role, authorize_request
from edgeface.site.change_log import Actor, Source
from tests.support.requirements import require_program
from tools.harness.terminal import get_script_path

TIMEOUT_MS = 60_000


class ConsoleClient:
    """Calls the Flask application in-process, as an account with `role`."""

    def __init__(self, site_directory):
        self.app = create_app(site_directory)
        self.app.secret_key = "signs the flashed messages"
        self.app.before_request(lambda: authorize_request(self.role, Actor(Source.CONSOLE, "test")))
        self.reset_state(site_directory)

    def reset_state(self, site_directory):
        self.app.config["SITE_DIRECTORY"] = site_directory
        self.role, self.http = Role.ADMIN, self.app.test_client()

    def post_form(self, url, /, **fields):
        """Post as the page's script does, and return the JSON response."""
        return self.http.post(url, data=fields, headers={"X-Console": "1"}).json

    def get_html(self, url):
        response = self.http.get(url, follow_redirects=True)
        assert response.status_code == 200, response.text
        return response.text

    def get_text(self, url, element_id=None):
        """Return the text of the page, or of the table row or section with `element_id`."""
        markup = self.get_html(url)
        if element_id:
            match = re.search(rf'<(\w+) id="{element_id}".*?</\1>', markup, re.DOTALL)
            markup = match[0] if match else ""
        text = re.sub(r"<[^>]*>", " ", re.sub(r"</?(?:bdi|a|code)\b[^>]*>", "", markup))
        return " ".join(html.unescape(text).split())


@contextmanager
def run_console(site_directory):
    """Yield the URL that `edgeface-enroll web` prints."""
    command = [get_script_path("edgeface-enroll"), "--site", site_directory, "web", "--no-browser"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    try:
        yield process.stdout.readline().strip()
    finally:
        process.terminate()
        stderr = process.communicate()[1]
    assert "Traceback" not in stderr, stderr


@contextmanager
def open_browser(url, *flags):
    """Yield a page at `url`. A script error, CSP violation or cross-origin request fails the test."""
    violations, allowed_prefixes = [], ("/".join(url.split("/")[:3]), "blob:", "data:")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        arguments = ["--disable-background-networking", "--disable-component-update", *flags]
        browser = playwright.chromium.launch(executable_path=require_program("chromium"), args=arguments)
        page = browser.new_page(viewport={"width": 1360, "height": 860})
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", violations.append)
        page.on(
            "console", lambda message: "Content Security" in message.text and violations.append(message.text)
        )
        page.on(
            "request", lambda request: request.url.startswith(allowed_prefixes) or violations.append(request)
        )
        page.goto(url)
        yield page
        browser.close()
    assert not violations
