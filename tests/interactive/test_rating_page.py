"""The rating page with several raters, on phones, and as a file in Firefox."""

import json
import shutil
import subprocess
import time
from itertools import count
from pathlib import Path

import pytest
from websockets.sync.client import connect

from tests.interactive.conftest import simulate
from tests.interactive.test_pages import pressed, start


@pytest.fixture
def address(model, guest, cli):
    model("zephyr", lambda request: "A long and splendid reply. " * 6)
    model("quokka", lambda request: "Dull.")
    for name in ("zephyr", "quokka"):
        simulate(name, rounds=8, limit=3)
    assert cli("annotate zephyr quokka").code == 0
    return Path("annotate.html").resolve().as_uri()


@pytest.fixture
def tab(browser, address):
    context = browser.new_context(offline=True)
    context.set_default_timeout(10_000)

    def open_tab(rater=None, width=1280, height=800):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": height})
        page.goto(address)
        if rater:
            start(page, rater)
        return page

    yield open_tab
    context.close()


def test_a_rater_belongs_to_a_tab_and_a_newcomer_is_asked(tab):
    first, second = tab("rater a"), tab("rater b")
    first.keyboard.press("1")
    second.keyboard.press("3")
    first.reload()
    assert (first.text_content("#leave"), pressed(first)) == ("rater a", ["Left"])
    third = tab()
    assert third.get_by_text("Continue as rater a, or someone else?").is_visible()
    start(third, " Rater  B")
    assert pressed(third) == ["Right"]


def test_space_after_a_click_only_scrolls_and_saving_says_so(tab):
    page = tab("rater a")
    page.get_by_role("button", name="Next").click()
    page.get_by_role("button", name="Tie").first.click()
    for key in ("ArrowUp", "1", "Space"):
        page.keyboard.press(key)
    assert (page.text_content("#place"), pressed(page)) == ("Pair 2 of 3", ["Left"])
    assert page.evaluate("pair.scrollTop") > 0
    with page.expect_download():
        page.keyboard.press("s")
    assert page.text_content("#saved").startswith("Saved 1 of 12 answers as ratings-rater-a.json")


@pytest.mark.parametrize(("width", "height"), [(390, 844), (844, 390)])
def test_on_a_phone_rounds_are_together_and_the_next_pair_is_beside_the_answers(tab, width, height):
    page = tab("rater a", width, height)
    left, right = (page.locator(f"#{s} .round").nth(5).bounding_box() for s in ("left", "right"))
    assert min(left["width"], right["width"]) > 300
    assert right["y"] - left["y"] == pytest.approx(left["height"] if width < height else 0, abs=10)
    assert page.evaluate("document.scrollingElement.scrollWidth") <= width
    page.keyboard.press("PageDown")
    assert page.evaluate("scrollY") > height / 2
    last, onward = (page.locator(s).last.bounding_box() for s in (".question", "#proceed"))
    assert onward["y"] - last["y"] - last["height"] < 50
    page.click("#proceed")
    assert (page.text_content("#place"), page.evaluate("scrollY")) == ("Pair 2 of 3", 0)


def wait_for(find):
    deadline = time.monotonic() + 60
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


@pytest.fixture
def firefox(tmp_path):
    """Sends a WebDriver BiDi command to a Firefox that is offline, and returns its result."""
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs Firefox")
    (profile := tmp_path / "profile").mkdir()
    settings = {
        "browser.download.folderList": 2,
        "browser.download.dir": str(tmp_path),
        "network.dns.disabled": True,
    }
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in settings.items())
    (profile / "user.js").write_text("".join(lines))
    flags = ["--headless", "--offline", "--no-remote", "--remote-debugging-port=0"]
    with subprocess.Popen(
        [program, *flags, "--profile", profile], stderr=subprocess.DEVNULL
    ) as process:
        try:
            server = profile / "WebDriverBiDiServer.json"
            port = json.loads(wait_for(lambda: server.exists() and server.read_text()))["ws_port"]
            with connect(f"ws://127.0.0.1:{port}/session", proxy=None) as socket:
                numbers = count(1)

                def send(method, **params):
                    socket.send(
                        json.dumps({"id": next(numbers), "method": method, "params": params})
                    )
                    answer = json.loads(socket.recv(60))
                    assert answer["type"] == "success", answer
                    return answer["result"]

                send("session.new", capabilities={})
                yield send
        finally:
            process.terminate()


def test_firefox_keeps_and_saves_the_answers_of_a_page_opened_as_a_file(address, firefox, cli):
    context = firefox("browsingContext.create", type="tab")["context"]

    def type_keys(text):
        strokes = [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")]
        keys = {"type": "key", "id": "keys", "actions": strokes}
        firefox("input.performActions", context=context, actions=[keys])

    firefox("browsingContext.navigate", context=context, url=address, wait="complete")
    type_keys("fox\ue00722")  # a name, Enter, and two ties
    firefox("browsingContext.reload", context=context, wait="complete")
    type_keys("s")
    saved = Path("ratings-fox.json")
    wait_for(lambda: saved.exists() and saved.stat().st_size)
    found = cli("annotate zephyr quokka --json", saved).json
    assert (found["raters"], len(found["missing"])) == (["fox"], 10)
    assert found["questions"]["consistency"]["tie"]["value"] == 1
