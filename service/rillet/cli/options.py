"""Arguments and options that several commands share."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rillet.client import DEFAULT_URL
from rillet.errors import Invalid, RilletError

if TYPE_CHECKING:
    from rillet import Client

COMPLETION_TIMEOUT_S = 1.0
KINDS = (
    *("classifier", "regressor", "clusterer", "anomaly", "recommender", "bandit"),
    *("pca", "nmf", "graph", "pipeline"),
)
_LIST_KEYS = frozenset({"ignore", "seen_types"})


def option(variable: str, help: str, *flags: str, **more: Any) -> Any:
    """An option that is also the environment variable RILLET_`variable`."""
    return typer.Option(*flags, envvar=f"RILLET_{variable}", help=help, **more)


def connect(url: str | None, **options: Any) -> "Client":
    """The key comes only from RILLET_API_KEY: other users can read a command line."""
    from rillet import Client

    return Client(url, **options)


def _model_names(context: typer.Context) -> list[str]:
    url = context.params.get("url")
    with suppress(RilletError), connect(url, retry_s=0, timeout_s=COMPLETION_TIMEOUT_S) as client:
        return [model["name"] for model in client.models()]
    return []


Name = Annotated[str, typer.Argument(help="The model's name.", autocompletion=_model_names)]
Url = Annotated[str | None, option("URL", f"The service; by default {DEFAULT_URL}.")]
Challenger = Annotated[str | None, option("CHALLENGER", "The challenger that is to answer.")]
AsJson = Annotated[bool, option("JSON", "Print JSON.", "--json")]
Yes = Annotated[bool, option("YES", "Do not ask first.", "--yes", "-y")]
Settings = Annotated[
    list[str] | None,
    option("SET", "A key of the spec; repeat for several.", "--set", metavar="KEY=VALUE"),
]


def _value(key: str, text: str) -> Any:
    names_fields = key == "target" or key.endswith("_field") or key in _LIST_KEYS
    if text.startswith(("[", "{", '"')):
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise Invalid(f"the value of {key} is not valid JSON: {error}") from None
    if text == "null" or not names_fields:
        with suppress(ValueError):
            return json.loads(text)
    return text.split(",") if key in _LIST_KEYS or (key == "key_field" and "," in text) else text


def parse_settings(assignments: Iterable[str] | None, spec: dict[str, Any]) -> dict[str, Any]:
    """Adds KEY=VALUE pairs to a spec. A key such as `features.zip` sets one member."""
    for assignment in assignments or ():
        path, equals, text = assignment.partition("=")
        if not (path and equals):
            raise Invalid(f"a setting is KEY=VALUE; received {assignment!r}")
        key, dot, member = path.partition(".")
        if not dot:
            spec[key] = _value(key, text)
        elif isinstance(members := spec.setdefault(key, {}), dict):
            members[member] = _value(path, text)
        else:
            raise Invalid(f"{key} has no members, so {path} cannot be set")
    return spec


def parse_spec(text: str) -> dict[str, Any]:
    """A JSON object, or a kind that may be followed by KEY=VALUE pairs."""
    if text.lstrip().startswith("{"):
        spec: dict[str, Any] = _value("the spec", text.lstrip())
        return spec
    kind, *assignments = text.split() or [""]
    return parse_settings(assignments, {"kind": kind})
