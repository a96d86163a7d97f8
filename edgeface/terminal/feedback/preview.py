"""Serves the screen to a browser on loopback, as Motion JPEG."""

import io
import secrets
import socket
import socketserver
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

from PIL import Image

DEFAULT_SIZE = (640, 480)
MAX_CONNECTION_COUNT = 8

_RESEND_SECONDS = 0.5
_PAGE = b"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>edgeface preview</title>
<body style="margin: 0; height: 100vh; display: grid; place-items: center; background: #2b303a">
<img src="stream" alt="The door's screen" style="max-width: 90vw; border: 16px solid #000">
"""


class PreviewServer(socketserver.ThreadingTCPServer):
    """The secret in `url` keeps other local users and other web pages from viewing the camera."""

    daemon_threads = True
    block_on_close = False

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _PreviewHandler)
        self.token = secrets.token_urlsafe(16)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/{self.token}/"
        self.image_changed = threading.Condition()
        self.image: Image.Image | None = Image.new("RGB", DEFAULT_SIZE)
        """None once the server is closed."""
        self._connection_slots = threading.Semaphore(MAX_CONNECTION_COUNT)
        threading.Thread(target=self.serve_forever, args=(0.2,), name="preview", daemon=True).start()

    def publish_image(self, image: Image.Image | None) -> None:
        with self.image_changed:
            self.image = image
            self.image_changed.notify_all()

    def verify_request(self, *_: object) -> bool:
        return self._connection_slots.acquire(blocking=False)

    def finish_request(self, request: socket.socket, client_address: tuple[str, int]) -> None:  # type: ignore[override]
        try:
            with suppress(OSError):
                super().finish_request(request, client_address)
        finally:
            self._connection_slots.release()

    def close(self) -> None:
        self.publish_image(None)
        self.shutdown()
        self.server_close()


class _PreviewHandler(BaseHTTPRequestHandler):
    server: PreviewServer
    timeout = 5

    def do_GET(self) -> None:
        token, _, resource = self.path.removeprefix("/").partition("/")
        if not secrets.compare_digest(token.encode(), self.server.token.encode()) or resource not in (
            "",
            "stream",
        ):
            self.send_error(HTTPStatus.NOT_FOUND, explain="Open the address that `edgeface run` printed")
        elif resource:
            self._send_headers("multipart/x-mixed-replace; boundary=frame")
            self._stream_images()
        else:
            self._send_headers("text/html; charset=utf-8")
            self.wfile.write(_PAGE)

    def _send_headers(self, content_type: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", content_type)
        self.send_header("Cache-Control", "no-store")
        self.end_headers()

    def _stream_images(self) -> None:
        while image := self.server.image:
            buffer = io.BytesIO()
            image.copy().save(buffer, "JPEG", quality=85)  # `save` is not thread-safe on a shared image.
            jpeg = buffer.getvalue()
            header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
            self.wfile.write(header.encode() + jpeg + b"\r\n")
            # A browser shows a part only when the next begins, so an unchanged image is resent.
            with self.server.image_changed:
                if self.server.image is image:
                    self.server.image_changed.wait(_RESEND_SECONDS)

    def log_message(self, *_: object) -> None:
        """Log nothing: the request line holds the token."""
