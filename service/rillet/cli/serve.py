"""The commands that run the service itself."""

import os
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

from rillet.cli.options import option
from rillet.errors import Invalid
from rillet.limits import Limits
from rillet.settings import Keys, Settings

_FILE = {"exists": True, "resolve_path": True}


def _keys(role: str) -> tuple[str, ...]:
    """Only from the environment: other users of the machine can read a command line."""
    listed = os.environ.get(f"RILLET_{role}_KEYS", "").split(",")
    return tuple(filter(None, map(str.strip, listed)))


def _limits(assignments: list[str]) -> Limits:
    names = [limit.name for limit in fields(Limits)]
    given = {name: text for name in names if (text := os.environ.get(f"RILLET_{name.upper()}"))}
    given |= {name: text for name, _, text in (pair.partition("=") for pair in assignments)}
    values: dict[str, Any] = {}
    for name, text in given.items():
        if name not in names:
            raise Invalid(f"there is no limit named {name!r}; there are {', '.join(names)}")
        if not text.isdecimal() or not int(text):
            raise Invalid(f"{name} must be a whole number above 0; received {text!r}")
        values[name] = int(text)
    return Limits(**values)


def _destination(flag: str, url: str) -> str:
    """The error leaves the URL out, since it can hold a secret."""
    import httpx

    with suppress(httpx.InvalidURL):
        address = httpx.URL(url)
        has_host = address.host and 0 < (address.port or 80) < 2**16
        if not url or (address.scheme in ("http", "https") and has_host):
            return url
    raise Invalid(f"{flag} must be an http:// or https:// URL with a host")


def serve(
    host: Annotated[str, option("HOST", "Any but loopback needs keys.")] = Settings.host,
    port: Annotated[int, option("PORT", "0 picks a free one.", min=0, max=65535)] = Settings.port,
    workers: Annotated[int, option("WORKERS", "Worker processes.", min=1)] = Settings.workers,
    data_dir: Annotated[
        Path | None, option("DATA_DIR", "Where the private Redis keeps models.", file_okay=False)
    ] = Settings.data_dir,
    redis_url: Annotated[
        str, option("REDIS_URL", "A Redis of your own, in place of the private one.")
    ] = Settings.redis_url,
    redis_timeout_s: Annotated[
        float, option("REDIS_TIMEOUT_S", "How long to wait for Redis.", min=0.1)
    ] = Settings.redis_timeout_s,
    min_replicas: Annotated[
        int | None,
        option(
            "MIN_REPLICAS",
            "Redis replicas that must have a write before it is acknowledged; 0 waits for none.",
            min=0,
            show_default="all that are up, and at least one if there are any",
        ),
    ] = Settings.min_replicas,
    idempotency_ttl_s: Annotated[
        float, option("IDEMPOTENCY_TTL_S", "How long idempotency keys last.", min=1, max=1e7)
    ] = Settings.idempotency_ttl_s,
    tls_cert: Annotated[
        Path | None, option("TLS_CERT", "A PEM certificate, to serve HTTPS.", **_FILE)
    ] = None,
    tls_key: Annotated[
        Path | None, option("TLS_KEY", "The certificate's PEM key.", **_FILE)
    ] = None,
    alertmanager_url: Annotated[
        str, option("ALERTMANAGER_URL", "An Alertmanager to send incidents to.")
    ] = Settings.alertmanager_url,
    webhook_url: Annotated[
        str, option("WEBHOOK_URL", "Gets a POST when an incident opens or resolves.")
    ] = Settings.webhook_url,
    precompile: Annotated[
        bool, option("PRECOMPILE", "Compile all learners at first start, not each at first use.")
    ] = Settings.precompile,
    limit: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Sets a limit, as does RILLET_MAX_ROWS and so on."),
    ] = None,
) -> None:
    """Run the service."""
    from rillet.server.serve import serve as run

    if tls_key and not tls_cert:
        raise Invalid("--tls-key needs --tls-cert")
    if min_replicas and not redis_url:
        raise Invalid("--min-replicas needs --redis-url: the private Redis has no replicas")
    run(
        Settings(
            host=host,
            port=port,
            workers=workers,
            data_dir=data_dir,
            redis_url=redis_url,
            redis_timeout_s=redis_timeout_s,
            min_replicas=min_replicas,
            idempotency_ttl_s=idempotency_ttl_s,
            tls_cert=tls_cert,
            tls_key=tls_key,
            alertmanager_url=_destination("--alertmanager-url", alertmanager_url),
            webhook_url=_destination("--webhook-url", webhook_url),
            precompile=precompile,
            keys=Keys(_keys("ADMIN"), _keys("WRITE"), _keys("READ")),
            limits=_limits(limit or []),
        )
    )


def compile_() -> None:
    """Compile the learners now, so that the first start is quick."""
    from rillet.logs import start_logging
    from rillet.server.compile import compile_kernels

    start_logging()
    compile_kernels()
