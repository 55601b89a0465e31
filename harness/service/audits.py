"""Makes an audit's report fit for a client to read."""

from dataclasses import dataclass, field
from functools import cached_property

from harness.character.findings import Findings
from harness.character.page import write_report
from harness.dialogue import RoundKey
from harness.metric.sample import Sample
from harness.service.redaction import Redactor
from harness.store.reader import Run
from harness.store.results import Results


@dataclass(frozen=True)
class _RedactedRun(Run):
    """A run whose notes and failures name none of the server's paths and addresses."""

    redactor: Redactor = field(kw_only=True)

    @cached_property
    def results(self) -> Results:
        return self.redactor.record(Run(self.path).results)

    @cached_property
    def samples(self) -> dict[RoundKey, Sample]:
        samples = Run(self.path).samples
        for sample in samples.values():
            sample.failure = sample.failure and self.redactor.text(sample.failure)
        return samples


def write_redacted_report(run: Run, redactor: Redactor) -> None:
    """Write the audit's report from what may be shown of its run."""
    write_report(Findings.of(_RedactedRun(run.path, redactor=redactor)))
