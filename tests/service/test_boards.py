"""The operator's choice of a leaderboard plugin."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.service import until
from tests.service.conftest import SAMPLE, install, make_server

PLUGIN = """
import json
from pathlib import Path

class Names:
    def __init__(self, redact):
        self.redact = redact

    def render(self, runs, form, transcripts, version):
        if form == "md":  # a slow redraw, which keeps its processor busy
            Path("drawing").touch()
            while Path("drawing").exists():
                pass
        rows = [{"folder": str(path), "command": command} for path, command in runs.items()]
        return json.dumps(self.redact({"form": form, "rows": rows}))
"""


def test_an_outside_board_is_chosen_by_name_and_its_redraw_blocks_no_other_page(tmp_path, bot):
    site = install(tmp_path, "harness.boards", "names", "Names", PLUGIN)
    config = '[service]\nboard = "names"\nworkers = 1\n'
    with make_server(tmp_path, bot, config=config, PYTHONPATH=site) as server:
        server.evaluate(model="gold", **SAMPLE)
        board = server.http.get("/leaderboard", params={"format": "json"}).json()
        with ThreadPoolExecutor() as pool:
            slow = pool.submit(server.http.get, "/leaderboard?format=md")
            until((tmp_path / "drawing").exists)
            for path in ("/", "/jobs", "/tasks/topdial/prompts?sample=true"):
                assert server.http.get(path).is_success
            (tmp_path / "drawing").unlink()
            assert slow.result().is_success
    command = "harness submit --url URL --task personachat --metrics f1 --sample --model gold"
    assert board == {"form": "json", "rows": [{"folder": "run", "command": command}]}


def test_an_unknown_board_is_refused_before_anything_is_stored(cli):
    result = cli("serve --port 0 --board lvie")
    assert result.code == 2
    assert "live" in result.err
    assert not list(Path().rglob("jobs.sqlite3"))
