import httpx


def events(count, start=0):
    return [
        {"x": i % 17 / 4, "city": f"c{i % 5}", "y": i % 17 > 8} for i in range(start, start + count)
    ]


def outcome(client, name):
    """Equal for two models only if they learned the same."""
    return client.summary(name), client.metrics(name)["overall"]


class Flaky(httpx.HTTPTransport):
    """Each request meets the next of `faults`: None, LOSE, or a response to get instead."""

    LOSE = "lose the reply"

    def __init__(self, faults):
        super().__init__()
        self.faults, self.requests = iter(faults), []

    def handle_request(self, request):
        self.requests.append(request)
        fault = next(self.faults, None)
        if isinstance(fault, httpx.Response):
            return fault
        response = super().handle_request(request)
        if fault == self.LOSE:
            response.read()
            raise httpx.ReadError("connection reset")
        return response
