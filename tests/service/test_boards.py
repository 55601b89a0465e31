"""The operator's choice of a leaderboard plugin."""

from pathlib import Path

from tests.service.conftest import SAMPLE, make_server

PLUGIN = """
import json

class Names:
    def __init__(self, redact):
        self.redact = redact

    def render(self, runs, form, transcripts, version):
        rows = [{"folder": str(path), "command": command} for path, command in runs.items()]
        return json.dumps(self.redact({"form": form, "rows": rows}))
"""


def test_an_outside_board_is_chosen_by_name(tmp_path, bot):
    site = tmp_path / "site"
    about = site / "names_board-1.dist-info"
    about.mkdir(parents=True)
    (site / "names_board.py").write_text(PLUGIN)
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: names-board\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[harness.boards]\nnames = names_board:Names\n")
    config = '[service]\nboard = "names"\nworkers = 1\n'
    with make_server(tmp_path, bot, config=config, PYTHONPATH=str(site)) as server:
        server.evaluate(model="gold", **SAMPLE)
        board = server.http.get("/leaderboard", params={"format": "json"}).json()
    command = "harness submit --url URL --task personachat --metrics f1 --sample --model gold"
    assert board == {"form": "json", "rows": [{"folder": "run", "command": command}]}


def test_an_unknown_board_is_refused_before_anything_is_stored(cli):
    result = cli("serve --port 0 --board lvie")
    assert result.code == 2
    assert "live" in result.err
    assert not list(Path().rglob("jobs.sqlite3"))
