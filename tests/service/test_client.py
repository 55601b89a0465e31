"""The client's retries, against a mock of the server."""

import httpx2
import pytest

from harness.errors import InputError
from harness.service import client
from harness.service.schema import Problem


def ask(statuses):
    service = client.ServiceClient("http://127.0.0.1:1", "token")
    answers = httpx2.MockTransport(lambda _: httpx2.Response(next(statuses), json={"detail": "ok"}))
    service._http = httpx2.Client(base_url=service.url, transport=answers)
    return service._ask(Problem, "GET", "/service")


def test_a_proxys_errors_are_retried_with_one_warning(caplog):
    assert ask(iter([502, 503, 200])).detail == "ok"
    assert caplog.text.count("No answer from") == 1


def test_the_last_error_is_named_when_the_time_is_up(monkeypatch):
    monkeypatch.setattr(client, "SECONDS_TO_REACH", 0)
    with pytest.raises(InputError, match=r"No answer from .*: status 504\.$"):
        ask(iter([504]))
