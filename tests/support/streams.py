"""Network cameras on loopback: Motion JPEG over HTTP, and over RTSP (RFC 2435, interleaved in TCP)."""

import base64
import socketserver
import struct
import threading
import time
from contextlib import suppress

import cv2

PASSWORD = "s3cret-word"
_AUTHORIZATION = "Basic " + base64.b64encode(f"door:{PASSWORD}".encode()).decode()
_DESCRIPTION = (
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=door\r\nt=0 0\r\nm=video 0 RTP/AVP 26\r\na=control:video\r\n"
)


class NetworkCamera(socketserver.ThreadingTCPServer):
    """Sends `render_image(index)` at `rate` frames a second while `streaming` is set.

    It requires a password. Over HTTP, a path that starts with /snapshot serves one JPEG per request.
    """

    daemon_threads = True
    block_on_close = False

    def __init__(self, scheme, render_image, rate=30):
        super().__init__(("127.0.0.1", 0), _ClientHandler)
        self.scheme, self.render_image, self.rate = scheme, render_image, rate
        self.timestamp_rate = rate
        self.frame_count = self.connection_count = 0
        self.streaming, self.closed = threading.Event(), threading.Event()
        self.streaming.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def get_url(self, password=PASSWORD, path="live"):
        return f"{self.scheme}://door:{password}@127.0.0.1:{self.server_address[1]}/{path}"

    def disconnect_clients(self):
        self.connection_count += 1

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()


class _ClientHandler(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(ConnectionError):
            while request := self.rfile.readline().decode():
                lines = iter(lambda: self.rfile.readline().decode().strip(), "")
                headers = dict(line.split(": ", 1) for line in lines)
                if self._handle_request(*request.split()[:2], headers):
                    return

    def _handle_request(self, method, path, headers):
        is_http = method == "GET"

        def send_response(status, *extra_headers, body=""):
            status_lines = (
                [f"HTTP/1.0 {status}"] if is_http else [f"RTSP/1.0 {status}", f"CSeq: {headers['CSeq']}"]
            )
            self.wfile.write("\r\n".join([*status_lines, *extra_headers, "", body]).encode())

        if headers.get("Authorization") != _AUTHORIZATION:
            send_response("401 Unauthorized", 'WWW-Authenticate: Basic realm="camera"', "Content-Length: 0")
            return is_http
        if path.startswith("/snapshot"):
            jpeg, _ = self._encode_frame()
            send_response("200 OK", "Content-Type: image/jpeg", f"Content-Length: {len(jpeg)}")
            self.wfile.write(jpeg)
            return True
        if is_http:
            send_response("200 OK", "Content-Type: multipart/x-mixed-replace; boundary=frame")
        elif method == "DESCRIBE":
            send_response("200 OK", f"Content-Length: {len(_DESCRIPTION)}", body=_DESCRIPTION)
        elif method == "SETUP" and "TCP" not in headers["Transport"]:
            send_response("461 Unsupported Transport")
        else:
            send_response("200 OK", "Session: 1", "Transport: RTP/AVP/TCP;unicast;interleaved=0-1")
        if is_http or method == "PLAY":
            self._stream_frames(self._send_part if is_http else self._send_packets)
        return is_http or method == "PLAY"

    def _stream_frames(self, send):
        camera = self.server
        camera.connection_count += 1
        connection, self.sequence, self.timestamp = camera.connection_count, 0, 0
        deadline = time.monotonic()
        while connection == camera.connection_count and not camera.closed.is_set():
            deadline += 1 / camera.rate
            self.timestamp += round(90_000 / camera.timestamp_rate)
            time.sleep(max(0, deadline - time.monotonic()))
            if camera.streaming.is_set():
                send(*self._encode_frame())

    def _encode_frame(self):
        pixels = self.server.render_image(self.server.frame_count)
        self.server.frame_count += 1
        return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 98])[1].tobytes(), pixels.shape

    def _send_part(self, jpeg, _):
        header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
        self.wfile.write(header.encode() + jpeg + b"\r\n")

    def _send_packets(self, jpeg, shape):
        tables, position, marker = b"", 2, None
        while marker != 0xDA:
            marker, length = struct.unpack_from(">xBH", jpeg, position)
            tables += jpeg[position + 5 : position + 2 + length] if marker == 0xDB else b""
            position += 2 + length
        scan = jpeg[position:-2]
        for offset in range(0, len(scan), 1400):
            self.sequence += 1
            is_last = offset + 1400 >= len(scan)
            packet = struct.pack(">BBHII", 0x80, 26 | is_last << 7, self.sequence % 65536, self.timestamp, 1)
            packet += struct.pack(">IBBBB", offset, 1, 255, shape[1] // 8, shape[0] // 8)
            packet += (b"" if offset else struct.pack(">HH", 0, len(tables)) + tables) + scan[offset:][:1400]
            self.wfile.write(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
