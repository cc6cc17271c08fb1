"""Keeps everything that Redis was ever given, and replays a model from it without a break."""

import json
from typing import NamedTuple

import numpy as np
import xxhash

from rillet.engine.apply import Application
from rillet.engine.commands import staged_manifest
from rillet.engine.entry import decode_entry
from rillet.engine.freeze import raw_bytes
from rillet.engine.manifest import Manifest, read_state
from rillet.engine.model import Model
from rillet.engine.variant import Variant, stored_spec
from rillet.store.log import Exclusion, Header, parse_receipt


def digest(model):
    """Compares equal for equal states, and shows which part differs."""
    return {
        (path, xxhash.xxh3_64_intdigest(raw_bytes(value)))
        if isinstance(value, np.ndarray)
        else (path, json.dumps(value))
        for path, value in model.state().items()
    }


class Logged(NamedTuple):
    header: Header
    payload: bytes


class History:
    def __init__(self):
        self.origins, self.entries, self._chunks = {}, {}, {}
        self.skips = set()
        self.era = 0
        """Changes when the model is deleted, or Redis loses a tail."""
        self.head = 0
        """Of the latest append in this era."""
        self.reads = 0
        """Of the log, by any worker."""

    def begin_era(self):
        self.era, self.head = self.era + 1, 0

    def witness(self, script, args, first, reply):
        if script == "create":
            incarnation, _, spec, _, _, _, manifest, *_ = args
            self.origins[incarnation] = spec, manifest
        elif script.startswith("append") and reply not in (b"replaced", b"unleased", b"outdated"):
            _, _, _, _, token, payload, *_ = args
            header = parse_receipt(reply).header
            if header.token == token:
                self.entries[token] = Logged(header, payload or bytes(first[-1]))
                self.head = max(self.head, header.seq)
        elif script == "put_chunks":
            self._chunks.update(zip(args[1::2], args[2::2], strict=True))
        elif script == "skip" and reply:
            _, token, exclusion, *_ = args
            self.skips.add((token, int(exclusion[:-1]), Exclusion(exclusion[-1])))
        elif script == "read":
            self.reads += 1
        elif script == "delete":
            self.begin_era()

    async def chunks(self, ids):
        return [self._chunks[chunk_id] for chunk_id in ids]

    def chain(self, token):
        """The incarnation that `token` descends from, and the entries from there to it."""
        entries = []
        while token in self.entries:
            entries.append(self.entries[token])
            token = entries[-1].header.previous
        return token, entries[::-1]

    async def _state(self, manifest):
        return await read_state(self, Manifest.parse(manifest)) if manifest else None

    async def replay(self, token):
        """Yields the model, each entry's header, and its requests with their results."""
        incarnation, entries = self.chain(token)
        spec, manifest = self.origins[incarnation]
        state = await self._state(manifest)
        model = Model.open(state) if state else Model(Variant(stored_spec(json.loads(spec))))
        yield model, Header(0, incarnation, "", 0, "", {}), []
        for header, payload in entries:
            skipped = {index: why for at, index, why in self.skips if at == header.token}
            header = header._replace(exclusions=header.exclusions | skipped)
            entry = decode_entry(payload)
            staged = await self._state(staged_manifest(model, entry.parts[0]))
            results = Application(model, header, staged, singly=False).run(entry)
            requests = [single for part in entry.parts for single in part.singles()]
            yield model, header, list(zip(requests, results, strict=True))
