"""Receivers on loopback, and channels that point at them."""

import base64
import email
import email.policy
import json
import socketserver
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from controlplane.notifications.channels import apply_channel
from controlplane.notifications.controllers import DELIVER
from controlplane.notifications.models import Channel


def channel_document(name="ops", **spec):
    spec = spec if {"webhook", "email"} & spec.keys() else {"email": {"to": [READER]}, **spec}
    return {
        "apiVersion": "cellwright/v1",
        "kind": "NotificationChannel",
        "metadata": {"name": name},
        "spec": spec,
    }


def add_channel(name="ops", **spec):
    apply_channel(channel_document(name, **spec), actor=None)
    return Channel.objects.get(name=name)


def deliver():
    DELIVER.run()
    for thread in threading.enumerate():
        if thread.name == "dispatcher":
            thread.join()


READER = "ops@example.com"


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield
        server.shutdown()


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """Answers with the next of `replies`, then 200. At /hang it drips a reply until released."""

    def __init__(self):
        self.requests, self.replies, self.released = [], [], threading.Event()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                receiver.requests.append(Request(self.path, self.headers, body))
                with suppress(ConnectionError):
                    self.drip() if self.path == "/hang" else self.answer()

            def drip(self):
                self.wfile.write(b"HTTP/1.0 200 OK\r\nPadding: ")
                while not receiver.released.wait(0.02):
                    self.wfile.write(b".")
                self.wfile.write(b"\r\n\r\n")

            def answer(self):
                status, headers = receiver.replies.pop(0) if receiver.replies else (200, {})
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(self.path.encode())

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)

    def url(self, path="hook"):
        return f"http://127.0.0.1:{self.server.server_port}/{path}"


@pytest.fixture
def receiver(monkeypatch, settings):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    settings.NOTIFICATION_TIMEOUT = 120
    served = Receiver()
    with serving(served.server):
        yield served
        served.released.set()


class Mailbox:
    """An SMTP server that refuses the address nobody@."""

    def __init__(self):
        self.mail, self.sign_ins = [], []
        mailbox = self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                self.say("220 ready")
                for line in self.rfile:
                    self.say(self.reply(line.decode().strip()))

            def reply(self, line):
                command, *arguments = line.split()
                match command.upper():
                    case "EHLO":
                        return "250-hello\r\n250 AUTH PLAIN"
                    case "AUTH":
                        mailbox.sign_ins.append(base64.b64decode(arguments[1]).split(b"\0")[1:])
                        return "235 welcome"
                    case "RCPT" if "nobody@" in line:
                        return "550 unknown"
                    case "DATA":
                        self.say("354 go on")
                        text = b"".join(iter(self.rfile.readline, b".\r\n"))
                        mailbox.mail.append(
                            email.message_from_bytes(text, policy=email.policy.SMTP)
                        )
                return "250 ok"

            def say(self, text):
                self.wfile.write(f"{text}\r\n".encode())

        self.server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server.server_address[1]}"


@pytest.fixture
def mailbox(settings):
    served = Mailbox()
    settings.EMAIL_URL = f"smtp://cellwright:p%40ss@{served.address}"
    settings.EMAIL_FROM, settings.NOTIFICATION_TIMEOUT = "cellwright@example.com", 120
    with serving(served.server):
        yield served
