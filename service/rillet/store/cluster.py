"""A Redis Cluster. Its client finds the nodes; calls go straight to them, where WAIT can follow."""

from typing import Any

from redis import exceptions
from redis.asyncio.cluster import ClusterNode, RedisCluster

from rillet.errors import Unavailable
from rillet.store.node import (
    NODE_FAILURES,
    Node,
    Outage,
    PinnedConnection,
    cause_of,
    client_options,
)
from rillet.store.topology import DISCOVERY_TIMEOUT_S, ReplicaStatus, SharedLookup, Topology
from rillet.store.url import Options, RedisUrl

REFRESH_REST_S = 0.1
"""Reading the map of slots takes milliseconds, and every call to a dead node asks for it."""


class Cluster(Topology):
    def __init__(self, url: RedisUrl) -> None:
        super().__init__(url)
        time_limits: Options = dict.fromkeys(
            ("socket_timeout", "socket_connect_timeout"), DISCOVERY_TIMEOUT_S
        )
        self._map: Any = RedisCluster(
            startup_nodes=[ClusterNode(*address) for address in url.addresses],
            require_full_coverage=False,
            **client_options(url.options) | time_limits,
        )
        self._refresh = SharedLookup(self._read_map, REFRESH_REST_S)

    def _owner(self, key: str) -> Node | None:
        try:
            owner = self._map.get_node_from_key(key)
        except exceptions.SlotNotCoveredError:
            return None
        return self.node_at((owner.host, owner.port))

    async def primary(self, key: str) -> Node:
        node = self._owner(key)
        if node is None or node.is_suspect:
            await self._refresh()
            node = self._owner(key)
        if node is None:
            raise Outage("no node of the Redis Cluster serves this model's slot")
        return node

    async def primaries(self) -> list[Node]:
        await self._refresh()
        return [self.node_at((node.host, node.port)) for node in self._map.get_primaries()]

    async def replica_status(self, pinned: PinnedConnection) -> ReplicaStatus:
        [members] = await pinned.send(("CLUSTER", "NODES"))
        rows = [member.split() for member in members.decode().splitlines()]
        nodes = [(id_, flags.split(","), primary) for id_, _, flags, primary, *_ in rows]
        own_id = next(id_ for id_, flags, _ in nodes if "myself" in flags)
        replicas = [flags for _, flags, primary in nodes if primary == own_id]
        # The primary that this one replaced is not listed as its replica until it returns.
        has_replicas = bool(replicas) or pinned.node.was_promoted
        # Only a majority sets this flag, so a primary that is cut off cannot write replicas off.
        return ReplicaStatus(has_replicas, up=sum("fail" not in flags for flags in replicas))

    async def close(self) -> None:
        await self._refresh.finish()
        for nodes in "nodes_cache", "startup_nodes":
            await self._map.nodes_manager.aclose(nodes)
        await super().close()

    async def _read_map(self) -> None:
        try:
            # The URL's names outlast the addresses that they stood for.
            await self._map.nodes_manager.initialize(self.url.addresses)
        except exceptions.RedisClusterException as error:
            cause = error.__cause__
            if isinstance(cause, exceptions.AuthenticationError):
                raise cause from None
            if isinstance(cause, NODE_FAILURES):
                raise Outage(f"the Redis Cluster cannot be reached ({cause_of(cause)})") from None
            raise Unavailable("the Redis URL does not lead to a working Redis Cluster") from None
        except IndexError:
            raise Outage("the Redis Cluster has no slots assigned") from None
        for node in self._nodes.values():
            node.is_suspect = False
