"""`harness data`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.console import show, show_table
from harness.plugins import registry

if TYPE_CHECKING:
    from harness.data.corpus import Corpus

app = typer.Typer(
    help="Download the public data sets, or see which are here.", no_args_is_help=True
)

Names = Annotated[
    list[str] | None, typer.Argument(help="Data sets or tasks. Default: every data set.")
]
Root = Annotated[
    Path | None, typer.Option(help="The data folder. Default: HARNESS_DATA, else the user's cache.")
]


@app.command()
def fetch(names: Names = None, data: Root = None) -> None:
    """Download data sets and verify them. Files that are already there are kept."""
    from harness.data import download

    for corpus in _corpora(names):
        paths = download.fetch(corpus, list(corpus.files), _root(data))
        show(f"{corpus.folder} is in {paths[0].parent}. {corpus.credit}.")


@app.command()
def info(names: Names = None, data: Root = None) -> None:
    """Show which files are here, and whether their fingerprints are the official ones."""
    root, corpora, rows = _root(data), _corpora(names), []
    for corpus in corpora:
        for name in corpus.files:
            if not (path := corpus.find(name, root)):
                status = "missing"
            elif corpus.checksum(name, path):
                status = corpus.origin(name, path)
            else:
                status = "no known fingerprint"
            size = f"{path.stat().st_size / 1e6:.2f}" if path else ""
            rows.append([corpus.folder, name, status, size])
    show(f"Data in {root}\n", "bold")
    show_table(["Data set", "File", "Status", "MB"], rows, numbers=1)
    show("".join(f"\n{corpus.folder}: {corpus.credit}" for corpus in corpora), "dim")


def _root(data: Path | None) -> Path:
    from harness.data.corpus import cache_root, data_root

    return data_root(data) or cache_root()


def _corpora(names: list[str] | None) -> list[Corpus]:
    corpora = registry.CORPORA.all()
    others = {name: task.family for name, task in registry.TASKS.all().items()}
    others |= {key: name for name, corpus in corpora.items() for key in (corpus.folder, name)}
    chosen = dict.fromkeys(others.get(name, name) for name in names or corpora)
    return [registry.CORPORA.get(name) for name in chosen]
