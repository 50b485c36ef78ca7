"""The scripted model, for a cluster so busy that a pod may not start at the first try."""

from tests.standins.model import ModelStandIn
from tests.standins.model_request import Request

NOT_RUN = "Not run, since the container could not start."


class PersistentModel(ModelStandIn):
    """It makes such a call again, as it is told to. A test sees only the call that ran."""

    def _scripted(self, request):
        messages = request.body["messages"]
        not_run = {number for number, each in enumerate(messages) if NOT_RUN in str(each)}
        if len(messages) - 1 in not_run:
            self.requests.remove(request)
        rest = [each for n, each in enumerate(messages) if not {n, n + 1} & not_run]
        return super()._scripted(Request(request.body | {"messages": rest}))
