"""What the service refuses, and what it keeps to itself."""

import http.client
import json
import os
import re
from contextlib import closing

import httpx2
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error

from benchmarks.service import TOKEN
from harness.options import RunOptions
from harness.plugins.options import with_plugins
from harness.service.deployment import Deployment
from harness.service.options import JobOptions, ServiceConfig
from harness.service.redaction import Redactor
from tests.service.conftest import SAMPLE, ended, post

BEARER = {"Authorization": f"Bearer {TOKEN}"}
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 8))
FORM = {"Content-Type": "multipart/form-data; boundary=b"}


def unfinished_upload(server, headers, chunks=()):
    """The answer to a request whose body never ends."""
    with closing(http.client.HTTPConnection("127.0.0.1", int(server.port), timeout=20)) as link:
        link.putrequest("POST", "/jobs")
        for name, value in (FORM | headers).items():
            link.putheader(name, value)
        link.endheaders()
        for chunk in chunks:
            link.send(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        response = link.getresponse()
        return response.status, json.loads(response.read())["detail"]


def test_a_basic_login_opens_only_the_board(server):
    with httpx2.Client(base_url=server.url) as stranger:
        assert stranger.get("/leaderboard", auth=("any", TOKEN)).status_code == 200
        assert stranger.get("/leaderboard", auth=("any", "wrong")).status_code == 401
        assert stranger.post("/jobs", auth=("any", TOKEN)).status_code == 401


def test_refusals_do_not_wait_for_the_body(server):
    assert unfinished_upload(server, {"Content-Length": "1000"})[0] == 401
    too_large = 413, "The upload is over this service's limit of 1 MiB."
    assert unfinished_upload(server, BEARER | {"Content-Length": str(10**12)}) == too_large
    start = b'--b\r\nContent-Disposition: form-data; name="predictions"; filename="a"\r\n\r\n'
    chunks = [start, b"x" * ((1 << 20) + (64 << 10) + 1 - len(start))]
    assert unfinished_upload(server, BEARER | {"Transfer-Encoding": "chunked"}, chunks) == too_large


def test_the_upload_limit_is_exact(server, cli, tmp_path):
    assert post(server, ("a", b"x" * (1 << 20)), **SAMPLE).status_code == 202
    assert post(server, ("a", b"x" * ((1 << 20) + 1)), **SAMPLE).status_code == 413
    (tmp_path / "big.txt").write_bytes(b"x" * (2 << 20))
    outcome = cli(f"submit --url {server.url} --task custom --predictions big.txt")
    assert (outcome.code, "limit of 1 MiB" in outcome.err) == (2, True)


def test_clients_have_no_option_that_names_a_file_or_a_machine(server):
    others = with_plugins(RunOptions).model_fields.keys() - JobOptions.model_fields.keys()
    assert {"data", "instructions", "rubric", "nli", "estimator", "out", "template"} <= others
    for option in others:
        response = post(server, model="gold", **SAMPLE, **{option: "harness.toml"})
        assert response.json() == {"detail": f"This service takes no option {option!r}."}
    assert post(server, predictions="harness.toml", **SAMPLE).status_code == 422
    for option in ("judge", "rubric"):
        request = {"a": "0" * 16, "b": "0" * 16, option: "bot"}
        assert "takes no option" in server.http.post("/compare", json=request).text
    assert server.http.post("/check", json={"job": "0" * 16, "baseline": "../x"}).status_code == 422


def test_only_registered_models_and_judges_can_be_named(server, bot):
    for name in ("smollm2", "owner/model", str(server.folder), ".", "openai:bot", bot.server.url):
        for fields in ({"model": name}, {"model": "gold", "judge": name}):
            response = post(server, **fields, **SAMPLE)
            assert (response.status_code, "not registered" in response.text) == (422, True)
    assert post(server, model="gold", judge="gold", **SAMPLE).status_code == 422


def test_a_name_is_only_a_name(server):
    name = "../../<b>up</b> /etc/x"
    assert server.evaluate(model="gold", name=name, **SAMPLE)[1].model == name
    assert {path.name for path in server.folder.iterdir()} == {
        "harness.toml",
        "server.log",
        "service",
    }


def test_missing_data_and_scorers_are_named_without_the_servers_paths(server):
    orders = [{"task": "light_seen"}, SAMPLE | {"metrics": "consistency"}]
    jobs = [ended(server, post(server, model="gold", **order).json()["id"]) for order in orders]
    assert "no usable data for light_seen" in jobs[0]["outcome"]["error"]
    assert "Cannot measure consistency" in jobs[1]["outcome"]["error"]
    prompts = server.http.get("/tasks/light_seen/prompts")
    assert prompts.status_code == 422
    assert str(server.folder.parent) not in json.dumps(jobs) + prompts.text
    assert "no data" in (server.folder / "server.log").read_text()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Cannot read /srv/my data/light/test.jsonl: gone.", "Cannot read test.jsonl: gone."),
        ("weights/private holds no model", "private holds no model"),
        ("No file '/var/lib/x/config.json', or ~/a/b.", "No file 'config.json', or b."),
        ("http://me:pw@inner:8/v1?key=1 needs a key.", "[address] needs a key."),
        ("owner/model got 3/10, and/or more", "owner/model got 3/10, and/or more"),
    ],
)
def test_messages_lose_paths_and_addresses(text, shown):
    assert Redactor(False, ["/srv/my data", "weights/private"]).text(text) == shown


def test_schemathesis_finds_no_server_error(server, replies):
    jobs = [server.evaluate(replies(n), **SAMPLE)[0].id for n in (5, 6)]
    api = server.http.get("/openapi.json").json()
    # Random text would get no further than an unknown job or task.
    names = {"a": jobs, "b": jobs, "job": jobs, "baseline": jobs, "task": ["personachat", "custom"]}
    names |= {"model": ["gold"], "metrics": ["f1", "f1,ppl", "bleu1"], "by": ["f1"]}
    known = json.loads(json.dumps(api))
    for request in ("Submission", "CompareRequest", "CheckRequest"):
        fields = known["components"]["schemas"][request]["properties"]
        fields |= {name: {"enum": names[name]} for name in fields.keys() & names.keys()}
    order = known["components"]["schemas"]["Submission"]
    order["required"] = ["task", "model", "metrics"]
    for name in ("judge", "predictions", "character", "logs"):
        del order["properties"][name]
    for operation in (o for methods in known["paths"].values() for o in methods.values()):
        for parameter in operation.get("parameters", ()):
            if parameter["name"] in names:
                parameter["schema"] = {"type": "string", "enum": names[parameter["name"]]}
    statuses = set()

    def fuzz(operation, mode):
        @settings(
            max_examples=EXAMPLES,
            deadline=None,
            database=None,
            derandomize=True,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy(generation_mode=mode))
        def attempt(case):
            response = case.call_and_validate(
                server.url, headers=BEARER, checks=[not_a_server_error]
            )
            statuses.add(response.status_code)

        attempt()

    for document, mode in ((known, "positive"), (api, "positive"), (api, "negative")):
        found = schemathesis.openapi.from_dict(document).get_all_operations()
        # Deleting comes last, so that the other routes have jobs to work on.
        for operation in sorted((o.ok() for o in found), key=lambda o: o.method == "delete"):
            if operation.path not in ("/service", "/session") or mode == "positive":
                fuzz(operation, schemathesis.GenerationMode(mode))
    assert {200, 202, 204, 404, 409, 422} <= statuses
    assert not re.search("Exception in ASGI|Warning", (server.folder / "server.log").read_text())


def test_an_alias_of_an_api_or_of_code_is_offered_only_when_it_is_named(tmp_path):
    (tmp_path / "harness.toml").write_text(
        '[models]\nown = "org/local"\nrater = "openai:paid"\nsecond = "rater"\n'
        'bridged = "lm-eval:openai-chat-completions,model=paid"\ncode = "python:bot.py:reply"\n'
    )
    assert Deployment(ServiceConfig(judges="rater")).models == ["gold", "own"]
    assert Deployment(ServiceConfig(models="rater")).models == ["rater"]
