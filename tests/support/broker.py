"""A real Mosquitto on loopback, with TLS and a password, and a TCP relay that can lose traffic."""

import getpass
import json
import socket
import subprocess
import threading
from contextlib import suppress

from paho.mqtt.client import CallbackAPIVersion, Client

from tests.support.requirements import require_program
from tests.support.waiting import wait_until

USERNAME, PASSWORD = "door", "pässword #1"
_NEW_KEY_OPTIONS = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")


def run_openssl(*arguments):
    subprocess.run([require_program("openssl"), *arguments], check=True, capture_output=True)


def create_ca(directory, name):
    """Create a CA as Mosquitto's manual does, without a key usage extension. Return (certificate, key)."""
    certificate, key = directory / f"{name}.pem", directory / f"{name}.key"
    run_openssl(
        "req", "-x509", *_NEW_KEY_OPTIONS, "-subj", f"/CN={name}", "-out", certificate, "-keyout", key
    )
    return certificate, key


def create_server_certificate(directory, ca_certificate, ca_key, alternative_name="IP:127.0.0.1"):
    certificate, key = directory / "server.pem", directory / "server.key"
    run_openssl(
        *("req", *_NEW_KEY_OPTIONS, "-subj", "/CN=server", "-CA", ca_certificate, "-CAkey", ca_key),
        *("-addext", f"subjectAltName={alternative_name}", "-addext", "basicConstraints=CA:FALSE"),
        *("-out", certificate, "-keyout", key),
    )
    return certificate, key


class Broker:
    def __init__(self, directory, tls=True, alternative_name="IP:127.0.0.1"):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        password_file, self._config_path = directory / "passwords", directory / "mosquitto.conf"
        subprocess.run(
            [require_program("mosquitto_passwd"), "-b", "-c", password_file, USERNAME, PASSWORD], check=True
        )
        lines = [
            f"user {getpass.getuser()}",
            f"password_file {password_file}",
            f"listener {self.port} 127.0.0.1",
        ]
        self.ca_file = None
        if tls:
            self.ca_file, ca_key = create_ca(directory, "ca")
            certificate, key = create_server_certificate(directory, self.ca_file, ca_key, alternative_name)
            lines += [f"certfile {certificate}", f"keyfile {key}"]
        self._config_path.write_text("\n".join([*lines, ""]))
        self._subscribers = []
        self.start()

    def build_settings(self, **overrides):
        tls_settings = {"ca_file": str(self.ca_file)} if self.ca_file else {"tls": False}
        address = {"host": "127.0.0.1", "port": self.port, "username": USERNAME, "password": PASSWORD}
        return address | tls_settings | overrides

    def start(self):
        self.process = subprocess.Popen(
            [require_program("mosquitto"), "-c", self._config_path], stderr=subprocess.DEVNULL
        )
        wait_until(self._is_listening)

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()
        while self._subscribers:
            self._subscribers.pop().client.loop_stop()

    def create_subscriber(self):
        self._subscribers.append(Subscriber(self))
        return self._subscribers[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for subscriber in self._subscribers:
            subscriber.client.disconnect()
        self.kill()


class Subscriber:
    """A client that is subscribed to every topic."""

    def __init__(self, broker):
        self.messages = []
        subscribed = threading.Event()
        self.client = Client(CallbackAPIVersion.VERSION2)
        if broker.ca_file:
            self.client.tls_set(str(broker.ca_file))
        self.client.username_pw_set(USERNAME, PASSWORD)
        self.client.on_message = lambda _client, _data, message: self.messages.append(message)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.connect("127.0.0.1", broker.port)
        self.client.subscribe("#", qos=1)
        self.client.loop_start()
        assert subscribed.wait(30)

    def list_payloads(self, topic_suffix):
        return [message.payload for message in self.messages if message.topic.endswith(topic_suffix)]

    def list_json(self, topic_suffix):
        return [json.loads(payload) for payload in self.list_payloads(topic_suffix) if payload]

    def wait_until_availability(self, expected):
        wait_until(lambda: self.list_payloads("/availability")[-1:] == [expected.encode()])

    def publish_message(self, topic, payload, retain=False):
        self.client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(30)


class LossyRelay:
    """Forwards a loopback port to `target_port`. While `is_cut`, it discards data and closes nothing."""

    def __init__(self, target_port):
        self.is_cut = False
        self._target_port = target_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._connections = []
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                pair = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._target_port))
                self._connections += pair
                for endpoints in (pair, pair[::-1]):
                    threading.Thread(target=self._forward_data, args=endpoints, daemon=True).start()

    def _forward_data(self, source, destination):
        with suppress(OSError):
            while data := source.recv(65536):
                if not self.is_cut:
                    destination.sendall(data)

    def reset_connections(self):
        while self._connections:
            with suppress(OSError), self._connections.pop() as connection:
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.reset_connections()
