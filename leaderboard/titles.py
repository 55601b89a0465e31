"""The names that the papers use. Other tasks and metrics go by their own."""

from harness.metric import Metric
from harness.stats.formatting import label
from harness.task import Origin

ORIGIN_LABELS: dict[Origin, str] = {
    "official": "Official data",
    "unverified": "Unverified data",
    "unofficial": "Stand-in data",
    "sample": "Sample data",
    "custom": "Custom data",
}

_TITLES = {
    "light_seen": "LIGHT, seen",
    "light_unseen": "LIGHT, unseen",
    "topdial": "TopDial",
    "topdial_seen": "TopDial, seen",
    "topdial_unseen": "TopDial, unseen",
    "personachat": "PersonaChat",
    "personachat_revised": "PersonaChat, revised",
    "custom": "Custom dialogues",
    "character": "Character audit",
    "in_character": "In character",
    "clean_dialogues": "Clean dialogues",
    "first_break": "First break",
    "recall": "Recall",
    "contradiction": "Contradiction",
    "consistency": "Consistency",
    "c_score": "C-score",
    "contradiction_rate": "Contradicting turns",
    "judge": "Judge",
    "broken": "Broken dialogues",
    "word_f1": "Word F1",
    "f1": "F1",
    "bleu1": "BLEU-1",
    "bleu2": "BLEU-2",
    "sacrebleu": "sacreBLEU",
    "dist1": "DIST-1",
    "dist2": "DIST-2",
    "succ": "Succ.",
    "succ_exact": "Exact Succ.",
    "target_reached": "Target reached",
    "target_round": "In round",
    "hits@1": "Hits@1",
    "ppl": "PPL",
    "word_ppl": "Word PPL",
    "references": "References",
}


def title(name: str, metric: Metric | None = None) -> str:
    """Return the display name of a task or a metric, with the unit if `metric` is given."""
    text = _TITLES.get(name, name)
    return label(text, metric) if metric else text
