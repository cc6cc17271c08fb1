"""Loads the Lua scripts, each with the shared prelude after its flags line."""

import functools
import hashlib
from importlib.resources import files
from typing import NamedTuple


class Script(NamedTuple):
    source: str
    sha: str


@functools.cache
def script(name: str) -> Script:
    folder = files("rillet.store") / "lua"
    flags, body = (folder / f"{name}.lua").read_text().split("\n", 1)
    source = f"{flags}\n{(folder / 'prelude.lua').read_text()}\n{body}"
    return Script(source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest())
