from pathlib import Path

import pytest

from harness.classifier import CLASSIFIERS, Passage, likeliest
from harness.errors import InputError
from harness.options import ScoringOptions
from tests.estimators.encoders import save_encoder

ROWS = {"if i had a dog": 1, "if you had tea": 1, '"i have a ""dog"""': 0, "you have tea": 0}
TRAIN = "train-estimator --kind counterfactual --data . --json --base"


def write_amcd(rows):
    for name in ("EN_train.tsv", "EN_test.tsv"):
        lines = ["sentence\tis_counterfactual", *(f"{text}\t{flag}" for text, flag in rows.items())]
        Path(name).write_text("\n".join(lines) + "\n")


def test_a_trained_detector_is_opened_by_its_kind(cli, tmp_path):
    write_amcd(ROWS)
    options = ("--max-steps", 40, "--learning-rate", 5e-3, "--dropout", 0)
    manifest = cli(TRAIN, save_encoder(tmp_path / "base"), *options).json
    assert manifest["report"]["quality"]["f1"]["value"] == 1
    kind = CLASSIFIERS.get("counterfactual")
    detector = kind.open("checkpoints/amcd/counterfactual", ScoringOptions())
    found = detector.predict([Passage(("if i had a dog",)), Passage(("you have tea",))])
    assert [likeliest(each) for each in found] == ["counterfactual", "factual"]
    with pytest.raises(InputError, match="not a checkpoint"):
        kind.open("base", ScoringOptions())


@pytest.mark.parametrize(
    ("rows", "message"), [(ROWS | {"so": "maybe"}, "line 6: expected 0 or 1"), ({"so": 0}, "both")]
)
def test_bad_labels_are_refused(cli, rows, message):
    write_amcd(rows)
    outcome = cli(TRAIN, "unused")
    assert outcome.code == 2
    assert message in outcome.err
