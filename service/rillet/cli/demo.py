"""The command that shows the service at work."""

from contextlib import ExitStack, suppress
from typing import Annotated

from rillet.cli.failures import terminating_gently
from rillet.cli.options import connect, option
from rillet.cli.output import say
from rillet.settings import Settings


def demo(
    port: Annotated[
        int, option("PORT", "For the demo's own service; 0 picks a free one.", min=0, max=65535)
    ] = Settings.port,
    # Not RILLET_URL, which may well name a service that is in real use.
    url: Annotated[
        str | None, option("DEMO_URL", "Feed this running service, and leave the models in it.")
    ] = None,
    seconds: Annotated[
        int | None, option("SECONDS", "Stop after this much live traffic.", min=1, max=10**9)
    ] = None,
) -> None:
    """Run a temporary service, feed it a generated shop, and print the dashboard's address."""
    from rillet.demo.service import temporary_service
    from rillet.demo.shop import run_shop

    with terminating_gently(), suppress(KeyboardInterrupt), ExitStack() as stack:
        if url is None:
            say("Starting a temporary service. The first run also compiles the learners.")
            url = stack.enter_context(temporary_service(port))
        client = stack.enter_context(connect(url))
        client.ready()
        say(f"Dashboard: {url.rstrip('/')}/")
        run_shop(client, seconds, say)
