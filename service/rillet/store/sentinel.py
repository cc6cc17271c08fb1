"""A primary that Sentinels watch. They are asked only when there is reason to doubt it."""

import asyncio
import time
from collections import Counter
from typing import Any, NamedTuple

from redis import exceptions
from redis.asyncio.sentinel import Sentinel

from rillet.errors import Unavailable
from rillet.store.node import Node, Outage, PinnedConnection, cause_of, client_options
from rillet.store.topology import DISCOVERY_TIMEOUT_S, ReplicaStatus, SharedLookup, Topology
from rillet.store.url import Address, RedisUrl

REPLICAS = "SENTINEL REPLICAS"
SILENT_FOR_S = 10.0
"""So long a Sentinel that did not answer is left out, while the others suffice."""


class View(NamedTuple):
    epoch: int
    """Rises with each failover."""
    address: Address
    is_down: bool
    replica_status: ReplicaStatus


class Sentinels(Topology):
    deposes_silently = True

    def __init__(self, url: RedisUrl) -> None:
        super().__init__(url)
        options = client_options(url.sentinel_options)
        self._group: Any = Sentinel(url.addresses, sentinel_kwargs=options)
        self._silent_until: dict[int, float] = {}
        self._poll = SharedLookup(self._agreed_view)
        self._node: Node | None = None

    async def primary(self, key: str) -> Node:
        if self._node is None or self._node.is_suspect:
            try:
                self._node = self.node_at((await self._poll()).address)
            except Outage:
                # A primary that all its replicas follow needs no Sentinel to vouch for it.
                if self._node is None:
                    raise
            self._node.is_suspect = False
        return self._node

    async def replica_status(self, pinned: PinnedConnection) -> ReplicaStatus:
        view = await self._poll()
        if view.address != pinned.node.address or view.is_down:
            raise Outage("the Sentinels are replacing Redis's primary")
        return view.replica_status

    async def close(self) -> None:
        await self._poll.finish()
        await self._group.aclose()
        await super().close()

    async def _agreed_view(self) -> View:
        """A failover takes most of the Sentinels, so any half of them includes one that knows."""
        listed, now = len(self.url.addresses), time.monotonic()
        asked = [index for index in range(listed) if self._silent_until.get(index, 0) <= now]
        answers = await asyncio.gather(*map(self._ask, asked))
        views = [answer for answer in answers if isinstance(answer, View)]
        if 2 * len(views) < listed:
            self._silent_until.clear()
            refusals = (answer for answer in answers if isinstance(answer, Unavailable))
            causes = ", ".join({answer for answer in answers if isinstance(answer, str)})
            outage = Outage(f"{len(views)} of {listed} Sentinels can be reached ({causes})")
            raise next(refusals, outage)
        # After two failovers that overlap, one Sentinel can hold the new epoch with an old address.
        votes = Counter(view.address for view in views if not view.is_down)
        newest = max(views, key=lambda view: (view.epoch, votes[view.address]))
        vouching = [view for view in views if view.address == newest.address and not view.is_down]
        return newest._replace(
            is_down=2 * len(vouching) < listed,
            replica_status=max(
                (view.replica_status for view in vouching), default=newest.replica_status
            ),
        )

    async def _ask(self, index: int) -> View | Unavailable | str:
        """A text says why the Sentinel could not be reached."""
        name = self.url.master
        questions = self._group.sentinels[index].pipeline(transaction=False)
        # redis-py knows only the old name, which the ACL that Redis documents does not grant.
        questions.set_response_callback(REPLICAS, questions.response_callbacks["SENTINEL SLAVES"])
        questions.sentinel_master(name).execute_command(REPLICAS, name)
        # Only this reply names a promoted replica before the failover has ended.
        questions.sentinel_get_master_addr_by_name(name)
        try:
            async with asyncio.timeout(DISCOVERY_TIMEOUT_S):
                state, replicas, (host, port) = await questions.execute()
        except exceptions.NoPermissionError:
            needed = "sentinel|master, sentinel|replicas and sentinel|get-master-addr-by-name"
            return Unavailable(f"the sentinel_username must be allowed {needed}")
        except exceptions.AuthenticationError:
            return Unavailable("a Sentinel refused the sentinel_username or sentinel_password")
        except exceptions.ResponseError:
            return Unavailable("an address in the Redis URL is not a Sentinel of the master named")
        except TimeoutError:
            self._silent_until[index] = time.monotonic() + SILENT_FOR_S
            return "no answer in time"
        except (exceptions.RedisError, OSError) as error:
            return cause_of(error)
        up = [replica for replica in replicas if not replica["is_sdown"]]
        # Promotion drops a replica's connections, which must not pass for its death.
        if "failover_in_progress" not in state["flags"]:
            up = [replica for replica in up if not replica["is_disconnected"]]
        replica_status = ReplicaStatus(has_replicas=bool(replicas), up=len(up))
        return View(state["config-epoch"], (host.decode(), port), state["is_sdown"], replica_status)
