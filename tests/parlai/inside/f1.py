"""ParlAI's own F1 of each pair in pairs.json."""

import json
from pathlib import Path

from parlai.core.metrics import F1Metric

pairs = json.loads(Path("pairs.json").read_text())
scores = [F1Metric.compute(reply, [reference]).value() for reply, reference in pairs]
Path("out.json").write_text(json.dumps(scores))
