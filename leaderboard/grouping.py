"""Sorts a board's runs into the leagues that may be ranked together, and names them all apart."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

from harness.comparison.seeds import Training, group_by_seed, group_name
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.store.reader import Run

from .entries import Entry, Member, shown_name
from .options import BoardOptions
from .privacy import redacted
from .titles import title

Traits = Mapping[str, str | None]
"""Phrases that could tell something from its like, by what they describe, the best first."""


class League(NamedTuple):
    """The entries of one table."""

    key: str
    """The table's name in the page's address and in LaTeX labels. More runs do not change it."""
    title: str
    entries: list[Entry]
    preferred: Sequence[str] = ()
    """The metrics that an organiser wants it ranked by, ahead of the usual headline."""
    hidden: bool = False
    """Whether its data is a service's hidden test."""


def make_leagues(members: Sequence[Member], options: BoardOptions) -> list[League]:
    """Group the runs that may be ranked together, by task and with the largest group first."""
    groups: list[list[Entry]] = []
    for entry in _entries(members, options):
        fits = (g for g in groups if not any(differences(entry, e, options.varied) for e in g))
        if (home := next(fits, None)) is None:
            groups.append(home := [])
        home.append(entry)
    keys = _numbered([_key(entries[0].run, options.varied) for entries in groups], "{}-{}")
    titles = _named_apart([*map(_title, groups)], [*map(_table_traits, groups)])
    leagues = list(map(League, keys, titles, map(_with_distinct_names, groups), strict=True))
    sizes = Counter(member.run.results.task for member in members)

    def order(league: League) -> tuple[object, ...]:
        results = league.entries[0].run.results
        return -sizes[results.task], results.task, -len(league.entries), -results.dialogues

    return sorted(leagues, key=order)


def differences(first: Entry, second: Entry, varied: Container[str]) -> list[str]:
    """Name what keeps two entries out of one table."""
    ours, theirs = first.run.manifest.run, second.run.manifest.run
    if (ours.task, ours.dialogues) != (theirs.task, theirs.dialogues):
        return ["dialogues"]
    if ours.simulator != theirs.simulator:
        return ["who plays the user"]
    same_wording = "instructions" in varied or ours.instructions == theirs.instructions
    found = [] if same_wording else ["instructions"]
    for name, one in first.scorings.items():
        two = second.scorings.get(name, one)
        if one == two or ("judge" in varied and one.variant == two.variant):
            continue
        if one.signature != two.signature:
            found.append(f"{name} signature")
        elif one.served and two.served:
            found.append(f"the served name of the {name} model")
    return found


def _entries(members: Sequence[Member], options: BoardOptions) -> Iterator[Entry]:
    measured = list(dict.fromkeys(name for member in members for name in member.results))
    if missing := [name for name in options.columns or () if name not in measured]:
        raise InputError(f"No run has the column {missing[0]}. They have: {', '.join(measured)}.")
    by_path = {member.run.path: member for member in members}
    for runs in group_by_seed([member.run for member in members]):
        own = [by_path[run.path] for run in runs]
        chosen = dict.fromkeys(options.columns or measured)
        if metrics := [name for name in chosen if any(name in member.results for member in own)]:
            name = shown_name(runs[0], group_name(runs))
            yield Entry(own, name, metrics, quoted=bool(options.transcripts))


def _key(run: Run, varied: Container[str]) -> str:
    key = run.manifest.run
    wording = None if "instructions" in varied else key.instructions
    user = key.simulator and key.simulator.signature
    return f"{key.task}-{fingerprint([key.dialogues, wording, user])[:6]}"


def _title(entries: Sequence[Entry]) -> str:
    results = entries[0].run.results
    return f"{title(results.task)}, simulated" if results.user else title(results.task)


def _table_traits(entries: Sequence[Entry]) -> Traits:
    run, scorings = entries[0].run, {n: s for e in entries for n, s in e.scorings.items()}
    key, data, user = run.manifest.run, run.manifest.data, run.manifest.run.simulator
    one_prompt = len({entry.run.manifest.run.instructions for entry in entries}) == 1
    judges = {str(r.details.get("judge", "")) for e in entries for [r, *_] in e.results.values()}
    judge = " and ".join(redacted(sorted(judges - {""})))
    return {
        "data": "sample" if data.origin == "sample" else ", ".join(map(_file, data.files)),
        "size": f"{len(data.dialogues):,} dialogues",
        "prompt": _prompt(run) if one_prompt else "several prompts",
        "user": f"with {redacted(run.results.user)}" if user else None,
        "rounds": f"{user.rounds} rounds" if user else None,
        "judge": f"judged by {judge}" if judge else None,
        "hash of data": f"data {key.dialogues[:6]}",
        "hash of prompt": f"prompt {key.instructions[:6]}" if one_prompt else None,
        "hash of user": f"user {fingerprint(user.signature)[:6]}" if user else None,
        "hash of scoring": f"scoring {fingerprint(sorted(scorings.items()))[:6]}",
    }


def _with_distinct_names(entries: Sequence[Entry]) -> list[Entry]:
    """Add the prompt to each name if prompts vary, and whatever else tells equal names apart."""
    names = [entry.name for entry in entries]
    prompts = {entry.run.manifest.run.instructions: _prompt(entry.run) for entry in entries}
    if len(prompts) > 1:
        hashes = [{"hash": digest[:6]} for digest in prompts]
        labels = dict(zip(prompts, _named_apart([*prompts.values()], hashes), strict=True))
        names = [f"{e.name}, {labels[e.run.manifest.run.instructions]}" for e in entries]
    names = _named_apart(names, [*map(_entry_traits, entries)])
    return [replace(entry, name=name) for entry, name in zip(entries, names, strict=True)]


def _entry_traits(entry: Entry) -> Traits:
    key, training = entry.run.manifest.run, Training.of(entry.run)
    settings = {
        **(key.decoding.model_dump(exclude={"seed"}) if key.decoding else {}),
        **({} if entry.members[0].submitted else redacted(key.identity.settings)),
    }
    weights = training.recipe if training else key.identity.weights
    return {
        "team": entry.team,
        **{name: f"{name} {value}" for name, value in settings.items()},
        "hash of weights": weights and f"hash {weights[:6]}",
    }


def _named_apart(names: Sequence[str], traits: Sequence[Traits]) -> list[str]:
    """Tell equal names apart by as few of their traits as it takes, or else by a number."""
    added: list[list[str]] = [[] for _ in names]
    for kind in dict.fromkeys(kind for own in traits for kind in own):
        alike: dict[tuple[str, ...], list[int]] = {}
        for index, name in enumerate(names):
            alike.setdefault((name, *added[index]), []).append(index)
        for twins in alike.values():
            if len({traits[index].get(kind) for index in twins}) > 1:
                for index in twins:
                    added[index] += filter(None, [traits[index].get(kind)])
    pairs = zip(names, added, strict=True)
    return _numbered(
        [f"{name} ({', '.join(own)})" if own else name for name, own in pairs], "{} #{}"
    )


def _numbered(names: Sequence[str], layout: str) -> list[str]:
    distinct: dict[str, None] = {}
    for stem in names:
        name, number = stem, 1
        while name in distinct:
            name = layout.format(stem, number := number + 1)
        distinct[name] = None
    return list(distinct)


def _prompt(run: Run) -> str:
    file = run.manifest.options.get("instructions")
    return _file(str(file)) if file else "default prompt"


def _file(path: str) -> str:
    return PurePath(path).name
