"""A strict stand-in for a DataHub v1.6.0 server, over HTTP on loopback."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from resources.catalog.embedded.store import EmbeddedCatalog
from tests.support.datahub.endpoints import Endpoints, HttpError

TOKEN = "stand-in-token"


@dataclass
class Fault:
    """Answers in place of the server, for requests whose path holds `path`."""

    path: str = ""
    status: int = 200
    body: bytes = b"{}"
    headers: dict[str, str] = field(default_factory=dict)
    times: int = -1  # -1: every time
    after: int = 0  # matching requests to let through first
    cut: bool = False  # send half of the real answer, then hang up
    silent: bool = False  # send nothing until the server stops


class StandIn:
    """Use as a context manager. `store` writes behind the client's back; `requests` logs them."""

    def __init__(self, folder: Path, page_size: int = 7) -> None:
        self._folder = folder
        self.store = EmbeddedCatalog(folder / "primary.db")
        self.api = Endpoints(self.store, folder / "primary.db", page_size)
        self.token = TOKEN
        self.faults: list[Fault] = []
        self.requests: list[str] = []
        self.stopping = threading.Event()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.stand_in = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self) -> "StandIn":
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_) -> None:
        self.stopping.set()
        self._http.shutdown()
        self._http.server_close()

    @property
    def environment(self) -> dict[str, str]:
        """What points `remediate`, or DataHub's own CLI, at this server."""
        return {"DATAHUB_GMS_URL": self.url, "DATAHUB_GMS_TOKEN": self.token}

    @property
    def writes(self) -> list[str]:
        return [request for request in self.requests if "action=ingest" in request]

    @contextmanager
    def lagging(self) -> Iterator[None]:
        """Meanwhile search, graph and timeseries reads do not see new writes."""
        primary, frozen = self._folder / "primary.db", self._folder / "index.db"
        with closing(sqlite3.connect(primary)) as source, closing(sqlite3.connect(frozen)) as copy:
            source.backup(copy)
        self.api.use_index(frozen)
        try:
            yield
        finally:
            self.api.use_index(primary)

    def fault_for(self, target: str) -> Fault | None:
        for fault in self.faults:
            if fault.path in target and fault.times:
                fault.after -= 1
                if fault.after < 0:
                    fault.times -= 1
                    return fault
        return None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        server: StandIn = self.server.stand_in
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        server.requests.append(f"{self.command} {self.path}")
        fault = server.fault_for(self.path)
        if fault and fault.silent:
            server.stopping.wait()
            self.close_connection = True
        elif fault and not fault.cut:
            self._send(fault.status, fault.body, fault.headers)
        else:
            status, answer = self._answer(server, body)
            self._send(status, json.dumps(answer).encode(), {}, cut=bool(fault))

    do_POST = do_GET

    def log_message(self, *_) -> None:
        pass

    def _answer(self, server: StandIn, body: bytes) -> tuple[int, object]:
        url = urlsplit(self.path)
        try:
            if url.path != "/config" and self.headers["Authorization"] != f"Bearer {server.token}":
                raise HttpError(401, "Unauthorized to perform this action.")
            if body and self.headers.get_content_type() != "application/json":
                raise HttpError(415, "Unsupported Media Type")
            request = (self.command, url.path, parse_qs(url.query), json.loads(body or "null"))
            return 200, server.api.answer(*request)
        except HttpError as error:
            return error.status, {"status": error.status, "message": error.message}

    def _send(self, status: int, body: bytes, headers: dict[str, str], cut: bool = False) -> None:
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if cut else body)
        self.close_connection = self.close_connection or cut
