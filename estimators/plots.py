"""A trained classifier's report: its figures as JSON, and its curves as one SVG image."""

from pathlib import Path

from harness.data.templating import load_template

from .quality import Quality

FIGURES, PLOTS = "report.json", "report.svg"


def write_report(folder: Path, title: str, quality: Quality) -> None:
    draw = load_template(Path(__file__).with_name(f"{PLOTS}.jinja"))
    (folder / PLOTS).write_text(draw({"title": title, **vars(quality)}), encoding="utf-8")
    (folder / FIGURES).write_text(quality.model_dump_json(indent=2) + "\n", encoding="utf-8")
