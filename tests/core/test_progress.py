from types import SimpleNamespace

from harness.cli import console


def test_the_first_reply_of_a_batch_gives_no_estimate(monkeypatch, capsys):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(console, "time", clock)
    with console.progress("Replies", 200) as advance:
        for seconds, count in [(20, 1), (25, 79), (50, 20), (100, 100)]:
            clock.now = seconds
            advance(count)
    assert capsys.readouterr().err == "Replies: 1/200\nReplies: 100/200, about 0:00:50 left\n"
