"""An MJPEG camera on loopback, which can be disconnected or frozen."""

import socket
import threading
import time
from contextlib import suppress

import cv2

from edgeface.devices.cameras.frames import FRAME_RATE
from edgeface.vision.arrays import Image

_RESPONSE_HEADER = b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n"


def encode_frame(image: Image, clip_number: int = 0) -> bytes:
    """The grey level of the top left JPEG block carries `clip_number`, from 0 to 15, through the door."""
    marked_image = image.copy()
    marked_image[:8, :8] = 16 * clip_number
    jpeg = cv2.imencode(".jpg", marked_image)[1].tobytes()
    return b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)


class Camera:
    def __init__(self, speed: float) -> None:
        self.is_disconnected = self.is_frozen = False
        self._interval_seconds = 1 / FRAME_RATE / speed
        self._next_frame_time = 0.0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._client: socket.socket | None = None
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/"
        threading.Thread(target=self._accept_clients, daemon=True).start()

    def send_frames(self, frames: list[bytes]) -> None:
        """Block for the duration of `frames`, whether or not a client is connected."""
        for frame in frames:
            now = time.monotonic()
            self._next_frame_time = max(self._next_frame_time + self._interval_seconds, now)
            time.sleep(self._next_frame_time - now)
            if (client := self._client) and not self.is_frozen:
                try:
                    if self.is_disconnected:
                        raise ConnectionAbortedError
                    client.sendall(frame)
                except OSError:
                    client.close()

    def _accept_clients(self) -> None:
        while True:
            client, _ = self._listener.accept()
            with suppress(OSError):
                client.settimeout(5)
                client.recv(4096)
                client.sendall(_RESPONSE_HEADER)
                self._client = client
