"""A purchase-order service on loopback, and a model receiver of compensating controls.

GET / shows its state, POST /orders issues an order, and POST /controls takes a control.
"""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

BUSINESS_ACTION = "ISSUE_PO"
_LARGEST_REQUEST = 65_536

Json = dict[str, Any]
Answer = tuple[int, Json]


class PurchaseOrders:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._orders: list[Json] = []
        self._answers: dict[str, tuple[Json, Answer]] = {}  # by idempotency key
        self._requests = self._applied = 0

    def state(self) -> Json:
        with self._lock:
            return {
                "orders": [dict(order) for order in self._orders],
                "issuing": not self._applied,
                "control_requests": self._requests,
                "apply_count": self._applied,
            }

    def issue(self, order: Json) -> Answer:
        with self._lock:
            if self._applied:
                return 423, {"error": "Issuing is stopped because of an incident."}
            issued = order | {"id": f"PO-{1001 + len(self._orders)}", "status": "issued"}
            self._orders.append(issued)
            return 201, dict(issued)

    def control(self, key: str, request: Json) -> Answer:
        """The same key and body get the same receipt, and change nothing a second time."""
        with self._lock:
            self._requests += 1
            if not key:
                return 400, _receipt("failed", "no-idempotency-key")
            if key not in self._answers:
                self._answers[key] = request, self._revert(request)
            first, answer = self._answers[key]
            return answer if first == request else (409, _receipt("failed", "key-reused"))

    def _revert(self, request: Json) -> Answer:
        asked = request.get("action"), request.get("business_action")
        if asked != ("REVERT_STATE", BUSINESS_ACTION):
            return 422, _receipt("failed", "unknown-action")
        for order in self._orders:
            order["status"] = "cancelled"
        self._applied += 1
        return 200, _receipt("succeeded", f"cancellation-{self._applied}")


@contextmanager
def serving(orders: PurchaseOrders) -> Iterator[str]:
    """Yields the URL, on a free port."""

    class Handler(_Handler):
        service = orders

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    service: PurchaseOrders

    def do_GET(self) -> None:
        self._send(200, self.service.state())

    def do_POST(self) -> None:
        body = self._body()
        if body is None:
            self._send(400, {"error": "The body must be a JSON object."})
        elif self.path == "/orders":
            self._send(*self.service.issue(body))
        elif self.path == "/controls":
            self._send(*self.service.control(self.headers.get("Idempotency-Key", ""), body))
        else:
            self._send(404, {"error": "POST to /orders or /controls."})

    def log_message(self, format: str, *args: object) -> None:
        """The state says more than a log would."""

    def _body(self) -> Json | None:
        try:
            length = int(self.headers.get("Content-Length", ""))
            body = json.loads(self.rfile.read(max(0, min(length, _LARGEST_REQUEST))))
        except ValueError:
            return None
        return body if isinstance(body, dict) else None

    def _send(self, code: int, answer: Json) -> None:
        body = json.dumps(answer).encode()
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _receipt(status: str, receipt_id: str) -> Json:
    return {"receipt_version": 1, "status": status, "receipt_id": receipt_id}
