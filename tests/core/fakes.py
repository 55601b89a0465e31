"""Providers that need no model."""

from harness.plugins import registry
from harness.provider import Backend, Identity, Likelihoods, Reply


class Echo:
    """Repeats the last turn, finds all continuations equally likely, and keeps what it is asked."""

    def __init__(self, fail_after=None, error=KeyboardInterrupt):
        self.requests, self.questions = [], []
        self.fail_after, self.error = fail_after, error

    def identity(self):
        return Identity(weights="echo")

    def reply(self, requests, decoding):
        for index, request in reversed(list(enumerate(requests))):
            if len(self.requests) == self.fail_after:
                raise self.error
            self.requests.append(request)
            yield index, Reply(request.history[-1].text if request.history else "")

    def likelihoods(self, questions, decoding):
        for index, question in enumerate(questions):
            self.questions.append(question)
            lengths = [len(text.split()) + 1 for text in question.continuations]
            yield index, Likelihoods([-0.1 * length for length in lengths], lengths)


def install(register, provider):
    """Make `provider` the model called `echo`."""
    backend = Backend({"echo": ""}, lambda name: name == "echo", lambda spec, job: provider)
    register(registry.BACKENDS, "echo", backend)
    return provider
