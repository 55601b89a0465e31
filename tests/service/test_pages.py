"""The form, the live board and the API's page, in a browser."""

import json

import httpx2
import pytest

from benchmarks.service import TOKEN
from tests.leaderboard.conftest import browser  # noqa: F401
from tests.service.conftest import SAMPLE, make_server

NAME = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page(browser):  # noqa: F811
    context = browser.new_context(http_credentials={"username": "any", "password": TOKEN})
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    yield page
    context.close()
    assert not faults


def test_the_form_submits_follows_and_cancels(server, page, replies, bot):
    page.goto(server.url)
    page.get_by_label("Token").fill("wrong")
    page.get_by_role("button", name="Connect").click()
    page.get_by_text("missing or wrong").wait_for()
    page.get_by_label("Token").fill(TOKEN)
    page.get_by_role("button", name="Connect").click()
    page.get_by_label("Task").first.select_option("personachat")
    page.locator("[name=predictions]").set_input_files(replies(7))
    page.locator("[name=name]").fill(NAME)
    page.locator("[name=metrics]").fill("f1")
    page.get_by_label("bundled sample").check()
    page.get_by_role("button", name="Submit").click()
    done = page.locator("tr.done", has_text=NAME)
    with page.expect_download() as download:
        done.get_by_role("button", name="Results").click()
    value = json.loads(download.value.path().read_text())["metrics"]["f1"]["value"]
    assert f"f1\u00a0{value:.4f}" in done.inner_text()

    bot.hold()
    page.locator("[name=model]").select_option("bot")
    page.get_by_role("button", name="Submit").click()
    page.locator("tr.running", has_text=NAME).get_by_role("button", name="Cancel").click()
    page.locator("tr.cancelled", has_text=NAME).wait_for()


def test_the_board_shows_a_new_run_by_itself(tmp_path, bot, page, replies):
    with make_server(tmp_path, bot, "--public-leaderboard", "--workers", "1") as server:
        page.clock.install()
        page.goto(f"{server.url}/leaderboard")
        page.get_by_text("No runs yet").wait_for()
        server.evaluate(replies(8), name=NAME, **SAMPLE)
        page.clock.fast_forward(3000)
        page.get_by_text(NAME).first.wait_for()

        page.get_by_role("heading", name="Provenance").click()
        server.evaluate(model="gold", **SAMPLE)
        page.clock.fast_forward(3000)
        page.get_by_role("button", name="Show new results").click()
        page.get_by_text("2 runs").wait_for()

        reply = replies(8).read_text().splitlines()[0]
        assert reply in server.http.get("/leaderboard").text
        assert reply not in httpx2.get(f"{server.url}/leaderboard").text


def test_the_reference_lists_every_route_and_loads_nothing_from_another_site(server, page):
    loaded = []
    page.on("request", lambda request: loaded.append(request.url))
    page.goto(f"{server.url}/docs")
    paths = server.http.get("/openapi.json").json()["paths"]
    routes = [f"{method.upper()} {path}" for path in paths for method in paths[path]]
    page.wait_for_selector(".opblock")
    methods = page.locator(".opblock-summary-method").all_inner_texts()
    shown = [link.get_attribute("data-path") for link in page.locator("[data-path]").all()]
    assert sorted(map(" ".join, zip(methods, shown, strict=True))) == sorted(routes)
    assert all(url.startswith((f"{server.url}/", "data:")) for url in loaded)
    assert all(httpx2.get(url).is_success for url in loaded if url.startswith("http"))
