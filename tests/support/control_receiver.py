"""A control receiver on loopback that answers as a test scripts it, and records every request."""

import json
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def receipt(status: str = "succeeded", receipt_id: object = "r-1", **more: object) -> bytes:
    fields = {"receipt_version": 1, "status": status, "receipt_id": receipt_id, **more}
    return json.dumps(fields).encode()


@dataclass(frozen=True)
class Seen:
    path: str
    headers: Message
    body: bytes

    @property
    def key(self) -> str:
        return self.headers["Idempotency-Key"]


@dataclass(frozen=True)
class Reply:
    code: int = 200
    body: bytes = receipt()
    headers: dict[str, str] = field(default_factory=dict)
    # "cut" sends half of the body, "hang up" and "silent" nothing; "drip" and "drip headers"
    # send a byte at a time for ever; "unsized" gives no Content-Length.
    manner: str = ""


class Receiver:
    """`replies` are used in turn, and the last one from then on. One may be a function."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.replies: list[Reply | Callable[[Seen], Reply]] = [Reply()]
        self.seen: list[Seen] = []
        self.stopping = threading.Event()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.receiver = self
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._http.server_port}"

    def __enter__(self) -> "Receiver":
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_) -> None:
        self.stopping.set()
        self._http.shutdown()
        self._http.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        receiver = self.server.receiver
        seen = Seen(
            self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0))
        )
        receiver.seen.append(seen)
        reply = receiver.replies.pop(0) if len(receiver.replies) > 1 else receiver.replies[0]
        with suppress(OSError):  # the client may have had enough
            self._answer(reply(seen) if callable(reply) else reply, receiver.stopping)

    do_GET = do_POST

    def log_message(self, *_) -> None:
        pass

    def _answer(self, reply: Reply, stopping: threading.Event) -> None:
        if reply.manner == "silent":
            stopping.wait()
        if reply.manner in ("silent", "hang up"):
            return
        if reply.manner == "drip headers":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
        else:
            self.send_response(reply.code)
            sized = (
                {} if reply.manner in ("unsized", "drip") else {"Content-Length": len(reply.body)}
            )
            for name, value in (sized | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body[: len(reply.body) // 2 if reply.manner == "cut" else None])
        while reply.manner.startswith("drip") and not stopping.wait(0.02):
            self.wfile.write(b" ")
