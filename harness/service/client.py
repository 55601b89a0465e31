"""The client behind `harness submit`. Each of its requests is safe to send again."""

import logging
import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx2
import tenacity
from pydantic import BaseModel, ValidationError

from harness.errors import InputError, RunError
from harness.service.options import TOKEN
from harness.service.schema import OPEN, JobStatus, Offer, Order, Problem, too_large
from harness.store.results import Results

SECONDS_TO_REACH = 15.0
SECONDS_TO_RETURN = 300.0
"""The longer wait for a server that has answered before, which is probably restarting."""

_GATEWAY_ERRORS = (502, 503, 504)

log = logging.getLogger(__name__)


class ServiceClient:
    def __init__(self, url: str, token: str) -> None:
        try:
            address = httpx2.URL(url.strip())
        except httpx2.InvalidURL:
            address = httpx2.URL()
        if address.scheme not in ("http", "https") or not address.host or address.userinfo:
            raise InputError("--url must be an address such as http://127.0.0.1:8000.")
        self.url = str(address.copy_with(query=None, fragment=None)).rstrip("/")
        headers = {"Authorization": f"Bearer {token}"}
        self._http = httpx2.Client(base_url=self.url, headers=headers, timeout=60)
        self._reached = False

    def close(self) -> None:
        self._http.close()

    def submit(self, order: Order, path: Path | None, key: str | None = None) -> JobStatus:
        """Queue a job. `path` has predictions, or logs if the order names a character."""
        files = {}
        if path:
            limit = self._ask(Offer, "GET", "/service").max_upload_bytes
            try:
                with path.open("rb") as file:
                    content = file.read(limit + 1)
            except OSError as error:
                raise InputError(f"Cannot read {path}: {error.strerror}.") from None
            if len(content) > limit:
                raise InputError(f"{path}: {too_large(limit)}")
            files["logs" if order.character else "predictions"] = path.name, content
        fields = order.model_dump(exclude_defaults=True)
        headers = {"Idempotency-Key": key or secrets.token_hex(16)}
        return self._ask(JobStatus, "POST", "/jobs", data=fields, files=files, headers=headers)

    def follow(self, job: JobStatus) -> Iterator[JobStatus]:
        """Poll the job's status until it has ended. The pauses grow with the time waited."""
        start = time.monotonic()
        yield job
        while job.state in OPEN:
            time.sleep(min(1.0, 0.02 + (time.monotonic() - start) / 20))
            yield (job := self._ask(JobStatus, "GET", f"/jobs/{job.id}"))

    def results(self, job: JobStatus) -> Results:
        return self._ask(Results, "GET", f"/jobs/{job.id}/results")

    def _ask[M: BaseModel](self, answer: type[M], method: str, path: str, **request: Any) -> M:
        response = self._send(method, path, request)
        status = response.status_code
        try:
            if response.is_success:
                return answer.model_validate_json(response.content)
            detail = Problem.model_validate_json(response.content).detail
        except ValidationError:
            detail = f"{self.url} did not answer as `harness serve` does (status {status})."
            if status == 413:
                detail = f"A proxy in front of {self.url} refuses a file of this size."
        if status == 401:
            raise InputError(f"{self.url} refused the token in {TOKEN}: it is wrong or revoked.")
        raise (RunError if status == 429 or status >= 500 else InputError)(detail)

    def _send(self, method: str, path: str, request: dict[str, Any]) -> httpx2.Response:
        patience = SECONDS_TO_RETURN if self._reached else SECONDS_TO_REACH

        def warn(state: tenacity.RetryCallState) -> None:
            if state.attempt_number == 1:
                log.warning("No answer from %s. Trying for %.0f seconds.", self.url, patience)

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(httpx2.TransportError),
            wait=tenacity.wait_incrementing(start=0.1, increment=0.1, max=2),
            stop=tenacity.stop_after_delay(patience),
            before_sleep=warn,
            reraise=True,
        )
        try:
            return retrying(self._request, method, path, request)
        except httpx2.TransportError as error:
            message = f"No answer from {self.url}: {str(error) or type(error).__name__}."
            raise (RunError if self._reached else InputError)(message) from None

    def _request(self, method: str, path: str, request: dict[str, Any]) -> httpx2.Response:
        response = self._http.request(method, path, **request)
        if response.status_code in _GATEWAY_ERRORS:
            raise httpx2.ProxyError(f"status {response.status_code}")
        self._reached = True
        return response
