"""Requests to the server: deadlines, bounded retries, and an error for every way they fail."""

import json
import re
from collections.abc import Callable, Mapping
from time import sleep
from typing import Any, TypeVar
from urllib.parse import urlsplit

from datahub.cli.cli_utils import fixup_gms_url
from datahub.configuration.common import ConfigurationError, OperationalError
from datahub.emitter.rest_emitter import EmitMode
from datahub.ingestion.graph.client import DataHubGraph
from datahub.ingestion.graph.config import DatahubClientConfig
from datahub.metadata.schema_classes import MetadataChangeProposalClass
from requests import RequestException, Response, Timeout
from requests.exceptions import ChunkedEncodingError, InvalidHeader, SSLError

from remediation_defs.model.errors import BadInput, Failure
from remediation_defs.model.settings.catalog import CatalogSettings
from resources.catalog.port import Conflict, Json, Rejected

_T = TypeVar("_T")
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 10.0
_CHECK_URL = "Check that the address is DataHub's GMS (port 8080, or /api/gms on the frontend)."
_FIELD_TAKEN = (
    "DataHub keeps the search field of a property that was hard-deleted. Ask its administrator to "
    "reindex without that field, or choose another `namespace` in remediation.yml."
)
_GRAPHQL = "/api/graphql"
_LONGEST_SHOWN = 500
# The server prints each rejected item whole, and only then its reason (AspectValidationException).
_REASON = re.compile(
    r"subType=[A-Z]+, msg=(.*?)\)(?=, AspectValidationException\(|\]; EntityAspect:|\]\}|$)"
)


class Declined(Failure):
    """The server answered with an error status."""

    status = 0


class _GraphQLError(RequestException):
    """GraphQL answers HTTP 200, and gives the status of its failure in the body."""

    def __init__(self, response: Response, status: int, message: str) -> None:
        super().__init__(response=response)
        self.status, self.message = status, message


class Transport:
    def __init__(self, connection: Json, settings: CatalogSettings) -> None:
        self._settings = settings
        # The SDK's own retries would sleep for as long as a Retry-After header asks.
        fixed = {"timeout_sec": settings.timeout, "retry_max_times": 0, "openapi_ingestion": False}
        try:
            CatalogSettings(url=connection["server"])
            self._graph = DataHubGraph(DatahubClientConfig.model_validate(connection | fixed))
        except (ValueError, ConfigurationError):
            # Either message could quote a credential.
            raise BadInput(
                "bad_datahub_connection",
                "The DataHub connection in DATAHUB_GMS_URL or ~/.datahubenv is not valid.",
                "Give an http:// or https:// address with no credentials in it.",
            ) from None
        # The SDK rewrites DataHub Cloud's addresses for writes. Reads must go to the same place.
        self.url = fixup_gms_url(str(connection["server"]))
        self._name = f"DataHub at {self.url}"

    def read(
        self,
        path: str,
        parse: Callable[[Any], _T],
        body: object = None,
        query: Mapping[str, Any] | None = None,
    ) -> _T:
        """Raw JSON, because the SDK's typed readers take a bad page for an empty one."""

        def attempt() -> _T:
            response = self._graph.session.request(
                "GET" if body is None else "POST",
                self.url + path,
                params=query,
                data=None if body is None else json.dumps(body),
                allow_redirects=False,
            )
            if response.status_code != 200:
                raise RequestException(response=response)
            try:
                answer = response.json()
                if path == _GRAPHQL and answer.get("errors"):
                    # Data may come with the errors, but it can lack anything.
                    first = answer["errors"][0]
                    status = (first.get("extensions") or {}).get("code", 400)
                    raise _GraphQLError(response, int(status), str(first["message"]))
                return parse(answer)
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                raise ChunkedEncodingError from error

        return self._retrying(attempt, writing=False)

    def graphql(self, query: str, variables: Json, parse: Callable[[Json], _T]) -> _T:
        body = {"query": query, "variables": variables}
        return self.read(_GRAPHQL, lambda answer: parse(answer["data"]), body)

    def write(self, proposals: list[MetadataChangeProposalClass]) -> None:
        def attempt() -> None:
            try:
                self._graph.emit_mcps(proposals, emit_mode=EmitMode.SYNC_PRIMARY)
            except OperationalError as error:
                # Without a JSON body, the SDK chains the HTTP error all the same.
                if isinstance(error.__cause__, RequestException):
                    raise error.__cause__ from None
                raise

        self._retrying(attempt, writing=True)

    def incomplete(self) -> Failure:
        message = f"{self._name} sent an answer that is cut off or is not what its API returns."
        return Failure("datahub_bad_answer", message, f"Try again. {_CHECK_URL}")

    def _retrying(self, attempt: Callable[[], _T], *, writing: bool) -> _T:
        tries = 0
        while True:
            try:
                return attempt()
            except RequestException as error:
                if tries == self._settings.retries or not _transient(error):
                    # The request inside the cause holds the token.
                    raise self._explain(error, writing) from None
                sleep(_wait(error.response, tries))
                tries += 1

    def _explain(self, error: RequestException, writing: bool) -> Exception:
        if error.response is not None:
            said = self._printable(_message(error))
            return self._explain_status(_status(error), said, error.response.url, writing)
        if isinstance(error, ChunkedEncodingError):
            return self.incomplete()
        if isinstance(error, InvalidHeader):
            return BadInput("bad_datahub_token", "The DataHub token is not one line of text.")
        if isinstance(error, SSLError):
            message = f"The TLS certificate of {self._name} is not trusted."
            return Failure("datahub_unreachable", message, "Set REQUESTS_CA_BUNDLE to its CA.")
        if isinstance(error, Timeout) or "timed out" in str(error):
            message = f"{self._name} did not answer within {self._settings.timeout:g} s."
            return Failure("datahub_timeout", message, "Try again, or raise catalog.timeout.")
        return Failure(
            "datahub_unreachable",
            f"Cannot reach {self._name}.",
            "Start it or correct the address. To work without it, set catalog.backend to embedded.",
        )

    def _explain_status(self, status: int, whole: str, url: str, writing: bool) -> Failure:
        reasons = "; ".join(dict.fromkeys(_REASON.findall(whole))) or whole
        said = reasons[:_LONGEST_SHOWN]
        if writing and (status == 412 or (status == 422 and "Expected version" in reasons)):
            return Conflict(
                "catalog_conflict", f"{self._name} found another version.", "Try again."
            )
        if writing and status in (400, 422):
            next_step = _FIELD_TAKEN if "collides with existing property" in reasons else ""
            return Rejected("catalog_rejected", f"{self._name} rejects a write: {said}", next_step)
        code, problem, next_step = {
            401: ("unauthorized", "accepts no such token", "Set a valid DATAHUB_GMS_TOKEN."),
            403: ("forbidden", "denies this token", "Ask its administrator for the privilege."),
            429: ("busy", "is limiting requests", "Try again later."),
        }.get(status) or (
            ("failed", "failed", "Try again, or read its log.")
            if status >= 500
            else ("bad_request", "does not take the request", _CHECK_URL)
        )
        where = f"HTTP {status} on {urlsplit(url).path}" + (f": {said}" if said else "")
        declined = Declined(f"datahub_{code}", f"{self._name} {problem} ({where}).", next_step)
        declined.status = status
        return declined

    def _printable(self, text: str) -> str:
        if token := self._graph.config.token:
            text = text.replace(token, "***")
        return " ".join(text.split())


def _status(error: RequestException) -> int:
    if isinstance(error, _GraphQLError):
        return error.status
    return 0 if error.response is None else error.response.status_code


def _message(error: RequestException) -> str:
    if isinstance(error, _GraphQLError):
        return error.message
    try:
        body = {} if error.response is None else error.response.json()
        return str(body.get("message") or body.get("error") or "")
    except (ValueError, AttributeError):
        return ""


def _transient(error: RequestException) -> bool:
    if error.response is None:
        return not isinstance(error, SSLError | InvalidHeader)
    return _status(error) == 429 or _status(error) >= 500


def _wait(response: Response | None, tries: int) -> float:
    asked = response.headers.get("Retry-After", "") if response is not None else ""
    return min(float(asked) if asked.isdecimal() else _FIRST_WAIT * 2.0**tries, _LONGEST_WAIT)
