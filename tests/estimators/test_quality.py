import json
from xml.etree import ElementTree

import pytest

from harness.classifier import Passage
from harness.estimators.quality import assess, write_report
from harness.estimators.spec import LabelledPassage

TRUTH = [1, 0, 1, 0, 1, 0, 1, 0]
SCORES = [0.95, 0.05, 0.95, 0.65, 0.35, 0.05, 1.0, 0.35]


def quality(copies=1, dialogues=4):
    examples = [
        LabelledPassage(Passage(()), "ny"[t], i // 2 % dialogues) for i, t in enumerate(TRUTH)
    ]
    return assess("ny", examples * copies, [{"n": 1 - p, "y": p} for p in SCORES] * copies)


def test_one_label_of_three_is_assessed_against_the_rest():
    examples = [
        LabelledPassage(Passage(()), "y" if t else "nc"[i % 4 // 2], i // 2)
        for i, t in enumerate(TRUTH)
    ]
    found = [{"n": (1 - p) / 2, "y": p, "c": (1 - p) / 2} for p in SCORES]
    assert assess("nyc", examples, found, positive="y") == quality()


def test_known_values():
    found = quality()
    assert found.auc.value == pytest.approx(14.5 / 16)
    assert found.brier.value == pytest.approx((4 * 0.05**2 + 2 * 0.65**2 + 0.35**2) / 8)
    assert found.calibration_error == pytest.approx((0.1 + 0.3 + 0.65 + 0.1) / 8)
    assert found.accuracy.value == found.f1.value == 0.75
    assert (found.roc[0], found.roc[-1]) == ((0, 0), (1, 1))
    assert [b.examples for b in found.calibration] == [2, 2, 1, 3]


def test_intervals_are_over_dialogues():
    assert quality().auc.low < quality().auc.value
    assert quality(copies=5).auc.low == pytest.approx(quality().auc.low)
    assert quality(dialogues=1).auc.low is None


def test_the_report_draws_both_curves_and_keeps_its_title_as_text(tmp_path):
    title, found = "<script>&{{ 1 }}", quality()
    write_report(tmp_path, title, found)
    image = ElementTree.parse(tmp_path / "report.svg")
    assert image.find("{*}text").text == title
    roc, calibration = (line.get("points").split() for line in image.findall(".//{*}polyline"))
    assert (roc[0], roc[-1]) == ("0.0,300.0", "300.0,0.0")
    assert calibration[:2] == ["15.0,300.0", "105.0,150.0"]
    assert json.loads((tmp_path / "report.json").read_text())["auc"]["value"] == found.auc.value
