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
    """A name can be followed by a flag that the script lacks, as in "append allow-oom"."""
    folder = files("rillet.store") / "lua"
    stem, _, flag = name.partition(" ")
    flags, body = (folder / f"{stem}.lua").read_text().split("\n", 1)
    if flag:
        flags += f" flags={flag}"
    source = f"{flags}\n{(folder / 'prelude.lua').read_text()}\n{body}"
    return Script(source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest())
