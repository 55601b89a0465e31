"""`harness chat`."""

import sys
from collections.abc import Iterator
from contextlib import suppress

from harness.cli.console import say, show, stderr
from harness.cli.flags import ModelFlag, TaskFlag
from harness.errors import InputError, RunError
from harness.options import ChatOptions

_HELP = "/undo takes back your last message, /reset starts again, and /quit or Ctrl-D ends."


def chat(task: TaskFlag, model: ModelFlag, options: ChatOptions) -> None:
    """Talk to a model under one of a task's instructions."""
    from harness.evaluation.chat import Chat

    talk = Chat(task, model, options)
    say(f"Dialogue {talk.dialogue.id}. The instruction:", "bold")
    say(f"{talk.dialogue.instruction or '(none)'}\n\n{_HELP}\n", "dim")

    def answer(message: str | None) -> None:
        reply = talk.answer(message)
        show(f"{model}: {reply.text}")
        if reply.truncated:
            say("The oldest turns no longer fit the model's window.", "yellow")
        if reply.cut_short:
            say("The reply ran into the token limit.", "dim")

    with suppress(KeyboardInterrupt):
        if talk.agent_opens:
            answer(None)
        for line in _lines():
            if line == "/quit":
                return
            if line == "/undo":
                talk.undo()
            elif line == "/reset":
                talk.turns.clear()
                if talk.agent_opens:
                    answer(None)
            elif line.startswith("/") and line[1:].isalpha():
                say(f"There is no {line}. {_HELP}", "yellow")
            else:
                try:
                    answer(line)
                except RunError as error:
                    if not sys.stdin.isatty():
                        raise
                    say(f"{error} Your message was taken back.", "red")


def _lines() -> Iterator[str]:
    from harness.data.files import clean_text

    at_terminal = sys.stdin.isatty()
    if at_terminal:
        with suppress(ImportError):
            import readline  # noqa: F401  # gives input() editing and history
    while True:
        try:
            # A prompt on a piped stdout would end up in the transcript.
            ask = input if sys.stdout.isatty() else stderr.input
            line = clean_text(ask("you: " if at_terminal else ""))
        except EOFError:
            return
        except ValueError as error:
            raise InputError(f"Cannot send that message: {error}.") from None
        if line:
            yield line
