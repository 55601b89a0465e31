"""`harness token`."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.console import say, show_table
from harness.cli.flags import JsonFlag
from harness.errors import InputError

if TYPE_CHECKING:
    from harness.service.accounts import Accounts

app = typer.Typer(
    help="Give teams their own tokens for `harness serve`. A running server follows at once.",
    no_args_is_help=True,
)

Name = Annotated[str, typer.Argument(help="The team's name, as the leaderboard shows it.")]
_MAX_CAP = 10**9


@app.command()
def add(
    name: Name,
    max_daily: Annotated[
        int | None,
        typer.Option(min=1, max=_MAX_CAP, help="Its jobs in 24 hours. Default: the service's cap."),
    ] = None,
    max_queue: Annotated[
        int | None,
        typer.Option(min=1, max=_MAX_CAP, help="Its open jobs. Default: the service's cap."),
    ] = None,
) -> None:
    """Print a new token for a team. Only its hash is kept, so it is shown this once."""
    from harness.service.accounts import Team

    with _accounts(create=True) as accounts:
        print(accounts.add(Team(name, max_queue, max_daily)))
        say(f"This is {name}'s token for the service in {accounts.database.folder}.", "dim")


@app.command("list")
def show(as_json: JsonFlag = False) -> None:
    """Show the teams, their caps and how many jobs each has."""
    with _accounts() as accounts:
        teams = accounts.teams()
    if as_json:
        print(json.dumps([team.model_dump(mode="json") for team in teams], indent=2))
    elif teams:
        rows = [
            [
                team.name,
                "revoked" if team.revoked else "active",
                f"{team.created:%Y-%m-%d}",
                *(f"{cap:,}" if cap else "default" for cap in (team.max_daily, team.max_queue)),
                f"{team.jobs:,}",
            ]
            for team in teams
        ]
        show_table(["Team", "Token", "Made", "Daily cap", "Queue cap", "Jobs"], rows, numbers=3)
    else:
        say("There is no team yet. Make one with: harness token add NAME")


@app.command()
def revoke(name: Name) -> None:
    """End a team's token and its logins. Its jobs stay, and `add` gives it a new token for them."""
    with _accounts() as accounts:
        accounts.revoke(name)
    say(f"The token of {name} is revoked.")


@contextmanager
def _accounts(create: bool = False) -> Iterator[Accounts]:
    from harness.service.accounts import Accounts
    from harness.service.database import FORMAT, Database, service_folder, stored_format
    from harness.util.lock import hold

    folder = service_folder()
    stored = stored_format(folder)
    if not (stored or create):
        raise InputError(f"There is no service in {folder}. Set HARNESS_HOME as for the server.")
    with ExitStack() as stack:
        if stored < FORMAT:  # a server of an earlier release must not have it migrated under it
            try:
                stack.enter_context(hold(folder))
            except InputError as error:
                raise InputError(f"{error} If it is an older server, restart that.") from None
        yield Accounts(stack.enter_context(closing(Database(folder))))
