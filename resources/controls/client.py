"""Sends controls: one POST each, bounded in number, time and size."""

import asyncio
import re
import ssl
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from dataclasses import dataclass, field

import httpx

from remediation_defs.model.effect import Status
from remediation_defs.model.settings.incidents import IncidentSettings
from resources.controls.urls import url_fault
from resources.controls.wire import LARGEST_RECEIPT, ControlRequest, Outcome, judge


@dataclass(frozen=True)
class Call:
    request: ControlRequest
    endpoint: str = field(repr=False)
    token: str = field(default="", repr=False)


def send(calls: Sequence[Call], limits: IncidentSettings) -> Iterator[tuple[Call, Outcome]]:
    """Each outcome as soon as it is known, so that it can be stored before the slowest ends."""
    if not calls:
        return
    tls = ssl.create_default_context()
    deadline = time.monotonic() + limits.batch_seconds
    pool = ThreadPoolExecutor(limits.in_flight)
    try:
        pending = {pool.submit(_send, c, tls, limits.timeout_seconds, deadline): c for c in calls}
        for future in as_completed(pending):
            yield pending[future], future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _send(call: Call, tls: ssl.SSLContext, timeout: float, deadline: float) -> Outcome:
    if fault := url_fault(call.endpoint):
        return Outcome(Status.FAILED, f"The endpoint {fault}.")
    try:
        request = _build(call)
    except (ValueError, httpx.InvalidURL):
        return Outcome(Status.FAILED, "The request could not be built from this URL and token.")
    seconds = min(timeout, deadline - time.monotonic())
    if seconds <= 0:
        return Outcome(Status.SKIPPED, "The batch ran out of time before it was sent.")
    # Only cancellation bounds a slow drip: a socket's timeout starts again with every byte.
    # asyncio.run would also wait for a name lookup that hangs.
    with closing(asyncio.new_event_loop()) as loop:
        outcome = loop.run_until_complete(_exchange(request, tls, seconds))
        loop.run_until_complete(loop.shutdown_asyncgens())
    return outcome


def _build(call: Call) -> httpx.Request:
    headers = {
        "Accept": "application/json",
        "Accept-Encoding": "identity",
        "Content-Type": "application/json",
        "Idempotency-Key": call.request.key,
        "User-Agent": "remediation-graph",
    }
    if call.token:
        if not re.fullmatch(r"[!-~]+", call.token):
            raise ValueError("a header cannot hold this token")
        headers["Authorization"] = f"Bearer {call.token}"
    return httpx.Request("POST", call.endpoint, headers=headers, content=call.request.body)


async def _exchange(request: httpx.Request, tls: ssl.SSLContext, seconds: float) -> Outcome:
    code, body = None, None
    # The bare transport follows no redirect, uses no proxy, and does not log the URL's query.
    async with httpx.AsyncHTTPTransport(verify=tls) as transport:
        # Whatever breaks from here on, the request may have arrived.
        with suppress(Exception):
            async with asyncio.timeout(seconds):
                response = await transport.handle_async_request(request)
                code = response.status_code
                body = await _read(response)
    if code is None:
        error = "No response came: the connection or its certificate failed, or time ran out."
        return Outcome(Status.OUTCOME_UNKNOWN, error)
    return judge(code, body)


async def _read(response: httpx.Response) -> bytes | None:
    if response.headers.get("Content-Encoding", "").strip().lower() not in ("", "identity"):
        return None
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > LARGEST_RECEIPT:
            return None
    return bytes(body)
