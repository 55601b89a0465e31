from harness.dialogue import Request
from harness.provider import Backend, Decoding, Reply
from harness.remote.endpoint import Endpoint
from harness.remote.model import RemoteModel


class Gatehouse(RemoteModel):
    def send(self, request: Request, decoding: Decoding) -> Reply:
        body = {
            "keeper": self.spec.model.removeprefix("gatehouse:"),
            "orders": request.instruction,
            "said": [turn.text for turn in request.history],
        }
        return Reply(self.endpoint.post("/knock", body)["answer"])


BACKEND = Backend(
    names={"gatehouse:NAME": "A keeper on the server at GATEHOUSE_BASE_URL"},
    claims=lambda name: name.startswith("gatehouse:"),
    open=lambda spec, job: Gatehouse(spec, Endpoint(spec, "GATEHOUSE")),
)
