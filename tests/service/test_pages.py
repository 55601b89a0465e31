"""The form, the list of jobs, the live board and the API's page, in a browser."""

import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import httpx2
import pytest
from playwright.sync_api import expect

from benchmarks.service import TOKEN
from tests.service.conftest import LOGS, SAMPLE, answers, log_in, make_server, post, state

NAME = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=30_000)


def row(page, job):
    return page.locator(f"[data-job='{job}']")


def submit(page):
    return page.get_by_role("button", name="Submit")


def test_the_form_submits_follows_and_cancels(server, page, team, replies, bot):
    own = team(server)
    page.goto(server.url)
    page.get_by_label("Token").fill("wrong")
    page.get_by_role("button", name="Log in").click()
    page.get_by_text("That token is wrong").wait_for()
    log_in(page, own.token)
    expect(page.locator("#subject")).to_have_value("")
    page.locator("#subject").select_option("personachat")
    page.get_by_label("Predictions").set_input_files(replies(7))
    page.locator("[name=name]").fill(NAME)
    page.locator("[name=metrics]").fill("f1")
    page.locator("[name=limit]").fill("5")
    page.get_by_label("bundled sample").check()
    submit(page).click()
    done = page.locator("li.done", has_text=NAME)
    with page.expect_download() as download:
        done.get_by_role("button", name="Results").click()
    f1 = json.loads(download.value.path().read_text())["metrics"]["f1"]
    value, low, high = (f"{100 * f1[name]:.2f}" for name in ("value", "low", "high"))
    for text in (f"{value} ({low} to {high})", "model-written sample", "Only the first 5 of"):
        expect(done).to_contain_text(text)

    bot.hold()
    page.locator("[name=model]").select_option("bot")
    submit(page).dblclick(delay=100)
    cancel, asked = page.locator("li.running").get_by_role("button", name="Cancel"), []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    cancel.click()
    assert NAME in asked[0]
    assert [job["state"] for job in own.http.get("/jobs").json()] == ["running", "done"]
    page.on("dialog", lambda dialog: dialog.accept())
    cancel.click()
    page.locator("li.cancelled").get_by_role("button", name="Delete").click()
    expect(page.locator("#rows li")).to_have_count(1)


def test_rows_stay_put_open_jobs_stay_listed_and_older_ones_are_paged(server, page, team, bot):
    def add(name):
        return post(own, model="gold", name=name, limit=1, **SAMPLE).json()["id"]

    own = team(server)
    bot.hold()
    slow, above = post(own, model="bot", **SAMPLE).json()["id"], add("long " * 15)
    page.goto(server.url)
    log_in(page, own.token)
    cancel = row(page, slow).get_by_role("button", name="Cancel")
    cancel.hover()
    place = cancel.bounding_box()
    for job in [above, *(add(str(number)) for number in range(21))]:
        own.http.post(f"/jobs/{job}/cancel")
    page.get_by_text("20 new").wait_for()
    assert cancel.bounding_box() == place

    page.mouse.move(0, 0)
    expect(page.locator("#rows li").last).to_have_attribute("data-job", slow)
    page.reload()
    expect(page.locator("#rows li")).to_have_count(21)
    page.get_by_role("button", name="Older").click()
    expect(page.locator("#rows li")).to_have_count(3)
    expect(row(page, above)).to_be_visible()
    own.http.post(f"/jobs/{slow}/cancel")


@pytest.mark.parametrize("size", [(390, 844), (844, 390)])
def test_a_participant_needs_only_the_page_on_a_phone(contest, page, team, tmp_path, size):
    page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
    page.goto(contest.url)
    log_in(page, team(contest).token)
    for text in ("Spring Cup", "Entries close", "bleu1 ranks", '"response"', "2 of 2 submissions"):
        expect(page.locator("main")).to_contain_text(text)
    expect(page.locator("[name=metrics]")).to_be_hidden()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the prompts").click()
    prompts = map(json.loads, download.value.path().read_text().splitlines())
    _, content = answers([(p["dialogue_id"], p["round"]) for p in prompts], 15)

    file = tmp_path / "mine.csv"
    file.write_text("".join(content.splitlines(keepends=True)[:5]))
    page.get_by_label("Predictions").set_input_files(file)
    submit(page).click()
    expect(page.locator("li.failed")).to_contain_text("mine.csv has no reply for")
    assert "--" not in page.inner_text("main")
    page.get_by_label("Predictions").set_input_files(file)
    file.unlink()
    submit(page).click()
    page.get_by_text("has changed or moved since you chose it").wait_for()
    file.write_text(content)
    page.get_by_label("Predictions").set_input_files(file)
    submit(page).click()
    expect(page.locator("li.done")).to_contain_text("f1 (%) 50.00 (")
    page.get_by_text("1 of 2 submissions").wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") <= size[0]


def test_an_audit_goes_from_logs_to_its_report(contest, page, team, tmp_path):
    (tmp_path / "chats.jsonl").write_text(LOGS)
    page.goto(contest.url)
    log_in(page, team(contest).token)
    page.locator("#subject").select_option(label="Audit of borin")
    page.get_by_label("Logs").set_input_files(tmp_path / "chats.jsonl")
    page.locator("[name=metrics]").fill("in_character")
    submit(page).click()
    page.get_by_role("link", name="Report").click()
    expect(page.locator("mark").first).to_contain_text("cellar")


def test_one_login_serves_every_page_and_tab(server, page, team):
    first, second = team(server), team(server)
    page.goto(f"{server.url}/leaderboard")
    log_in(page, first.token)
    page.wait_for_url("**/leaderboard*")
    page.get_by_role("link", name="Submit").click()
    expect(page.locator("#team")).to_have_text(first.name)

    tab = page.context.new_page()
    tab.goto(server.url)
    tab.get_by_role("button", name="Log out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    log_in(tab, second.token)
    expect(page.locator("#team")).to_have_text(second.name)
    assert second.token not in json.dumps(page.context.storage_state())
    second.revoke()
    tab.get_by_text("its token was revoked").wait_for()


def test_a_page_on_another_port_cannot_act_with_the_login(server, page, team, bot, tmp_path):
    own = team(server)
    bot.hold()
    job = post(own, model="bot", **SAMPLE).json()["id"]
    page.goto(server.url)
    log_in(page, own.token)
    row(page, job).wait_for()
    (tmp_path / "index.html").write_text("<form method=post><button>Go</button></form>")
    files = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), files) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}")
        script = """async ([jobs, cancel]) => {
            document.forms[0].action = cancel;
            await fetch(cancel, { method: "POST", mode: "no-cors", credentials: "include" }).catch(() => {});
            return fetch(jobs, { credentials: "include" }).then(() => "read", () => "blocked");
        }"""  # noqa: E501
        urls = [f"{server.url}/jobs", f"{server.url}/jobs/{job}/cancel"]
        assert page.evaluate(script, urls) == "blocked"
        page.get_by_role("button").click()
        page.get_by_text("The token is missing").wait_for()
        page.close()  # or the browser would keep a connection open
        other.shutdown()
    assert not state(own, job)["finished"]
    own.http.post(f"/jobs/{job}/cancel")


def test_the_pages_follow_a_server_through_new_runs_and_an_outage(tmp_path, bot, page, replies):
    with make_server(tmp_path, bot, "--public-leaderboard", "--workers", "1") as server:
        page.goto(f"{server.url}/leaderboard")
        page.get_by_text("No runs yet").wait_for()
        server.evaluate(replies(8), name=NAME, **SAMPLE)
        page.get_by_text(NAME).first.wait_for()
        reply = replies(8).read_text().splitlines()[0]
        assert reply in server.http.get("/leaderboard").text
        assert reply not in httpx2.get(f"{server.url}/leaderboard").text

        page.goto(server.url)
        log_in(page, TOKEN)
        page.locator("li.done").wait_for()
        server.kill()
        expect(page.locator("#notice")).to_contain_text("The server does not answer")
        server.start()
        expect(page.locator("#notice")).to_be_empty()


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
