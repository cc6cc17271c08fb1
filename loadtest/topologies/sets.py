"""A Sentinel set-up and a Redis Cluster, and the ways in which their primaries get replaced."""

import signal
import subprocess
import time
from contextlib import suppress

import redis
from redis.backoff import NoBackoff
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.retry import Retry

from loadtest.faults.crash import persist
from loadtest.service import RedisServer, free_port
from rillet.store.binary import find_server

HOST = "127.0.0.1"
MASTER = "models"
SENTINELS = 3
DETECTION_MS = 2000
"""How long a node is silent before it counts as down. Redis's defaults are 15 and 30 s."""
FAULTS = "kill", "freeze", "handover"
KEY_MOVE_S = 0.1
"""Keeps a slot half moved for long enough that writers meet it so."""


def data_server(folder, **config):
    server = RedisServer(folder, repl_diskless_sync_delay=0, **config)
    # A Sentinel drops a server's clients when it changes the server's role.
    server.client.set_retry(Retry(NoBackoff(), 2))
    return server


def replication(server):
    return server.client.info("replication")


def followers(server):
    entries = replication(server).values()
    return sum(isinstance(entry, dict) and entry["state"] == "online" for entry in entries)


class ServerSet:
    """Subclasses have `url`, `settle`, `primary_of`, `hand_over` and `rejoin`."""

    def __enter__(self):
        self.processes = []
        try:
            self.start()
            self.settle()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()

    def launch(self, server):
        self.processes.append(server.start().process)
        return server

    def fail_over(self, key, fault):
        """Replaces the key's primary, and returns the old one. A killed one stays down."""
        old = self.primary_of(key)
        heirs = [s for s in self.servers if replication(s).get("master_port") == old.port]
        if fault == "handover":
            self.hand_over(heirs[0])
        else:
            old.process.send_signal(signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
        persist(lambda: any(replication(heir)["role"] == "master" for heir in heirs), "a failover")
        if fault == "freeze":
            # It wakes with writes waiting, and believes that it is still the primary.
            old.process.send_signal(signal.SIGCONT)
        return old


class SentinelSet(ServerSet):
    def __init__(self, folder, replicas=2, sentinel_password=None):
        self.folder, self.replicas, self.password = folder, replicas, sentinel_password
        self.ports = [free_port() for _ in range(SENTINELS)]
        self.sentinels = [
            redis.Redis(HOST, port, password=sentinel_password, retry=None) for port in self.ports
        ]
        self.url = f"redis+sentinel://{','.join(f'{HOST}:{port}' for port in self.ports)}/{MASTER}"
        if sentinel_password:
            self.url += f"?sentinel_password={sentinel_password}"

    def start(self):
        primary = self.launch(data_server(self.folder / "redis-0"))
        self.servers = [primary] + [
            self.launch(data_server(self.folder / f"redis-{n}", replicaof=f"{HOST} {primary.port}"))
            for n in range(1, self.replicas + 1)
        ]
        persist(lambda: followers(primary) == self.replicas, "replication")
        for port in self.ports:
            lines = [
                f"bind {HOST}",
                f"port {port}",
                f"logfile sentinel-{port}.log",
                f'requirepass "{self.password or ""}"',
                f"sentinel monitor {MASTER} {HOST} {primary.port} {SENTINELS // 2 + 1}",
                f"sentinel down-after-milliseconds {MASTER} {DETECTION_MS}",
                f"sentinel failover-timeout {MASTER} {2 * DETECTION_MS}",
            ]
            config = self.folder / f"sentinel-{port}.conf"
            config.write_text("\n".join(lines))
            self.launch_sentinel(config)

    def launch_sentinel(self, config):
        command = [find_server()[0], config, "--sentinel"]
        self.processes.append(subprocess.Popen(command, cwd=self.folder))
        return self.processes[-1]

    def primary_of(self, key):
        _, port = self.sentinels[0].sentinel_get_master_addr_by_name(MASTER)
        return next(server for server in self.servers if server.port == port)

    def _is_ready(self, sentinel):
        with suppress(redis.ConnectionError):
            state, replicas = sentinel.sentinel_master(MASTER), sentinel.sentinel_slaves(MASTER)
            linked = [
                r for r in replicas if r["flags"] == "slave" and r["master-link-status"] == "ok"
            ]
            counts = state["num-other-sentinels"], len(linked)
            return state["flags"] == "master" and counts == (SENTINELS - 1, self.replicas)

    def settle(self):
        persist(lambda: all(map(self._is_ready, self.sentinels)), "the Sentinels' agreement")
        persist(lambda: followers(self.primary_of("")) == self.replicas, "replication")

    def hand_over(self, heir):
        self.sentinels[0].execute_command("SENTINEL", "FAILOVER", MASTER)

    def rejoin(self, old):
        persist(lambda: self.primary_of("") is not old, "the Sentinels' switch")
        primary = self.primary_of("")
        if old.process.poll() is None:
            # The Sentinels would do the same, some ten seconds later.
            old.client.replicaof(HOST, primary.port)
        else:
            old.config["replicaof"] = f"{HOST} {primary.port}"
            self.launch(old)


class ClusterSet(ServerSet):
    def __init__(self, folder, shards=3, replicas=2, **config):
        self.folder, self.shards, self.replicas = folder, shards, replicas
        self.config = config | {
            "cluster_enabled": "yes",
            "cluster_node_timeout": DETECTION_MS,
            "cluster_allow_replica_migration": "no",
        }

    def start(self):
        self.servers = [
            self.launch(
                data_server(self.folder / f"node-{n}", cluster_port=free_port(), **self.config)
            )
            for n in range(self.shards * (1 + self.replicas))
        ]
        self.ids = {server: cluster(server, "MYID") for server in self.servers}
        primaries, replicas = self.servers[: self.shards], self.servers[self.shards :]
        self.url = f"redis+cluster://{','.join(f'{HOST}:{s.port}' for s in primaries[:2])}"
        edges = [n * REDIS_CLUSTER_HASH_SLOTS // self.shards for n in range(self.shards + 1)]
        for n, primary in enumerate(primaries):
            cluster(primary, "ADDSLOTSRANGE", edges[n], edges[n + 1] - 1)
            cluster(primary, "SET-CONFIG-EPOCH", n + 1)
        for n, server in enumerate(self.servers):
            for other in self.servers[:n]:
                cluster(server, "MEET", HOST, other.port, other.config["cluster-port"])
        for n, replica in enumerate(replicas):
            primary_id = self.ids[primaries[n % self.shards]]
            persist(lambda r=replica, p=primary_id: p in cluster(r, "NODES"), "a handshake")
            cluster(replica, "REPLICATE", primary_id)

    def primaries(self):
        running = [server for server in self.servers if server.process.poll() is None]
        return [server for server in running if replication(server)["role"] == "master"]

    def primary_of(self, key):
        slot = key_slot(key.encode())

        def owner():
            """A node that has just rejoined may know of no owner, or still name itself."""
            ports = {
                port
                for server in self.primaries()
                for low, high, (_, port, *_), *_ in cluster(server, "SLOTS")
                if low <= slot <= high
            }
            return len(ports) == 1 and next(s for s in self.servers if s.port in ports)

        return persist(owner, "agreement on a slot's owner")

    def _is_ready(self, server):
        members = cluster(server, "NODES")
        knows_roles = members.count(b"slave") == self.shards * self.replicas
        is_up = b"cluster_state:ok" in cluster(server, "INFO")
        return knows_roles and is_up and b"fail" not in members

    def settle(self):
        persist(lambda: all(map(self._is_ready, self.servers)), "the cluster's agreement")
        persist(lambda: {*map(followers, self.primaries())} == {self.replicas}, "replication")

    def hand_over(self, heir):
        cluster(heir, "FAILOVER")

    def rejoin(self, old):
        if old.process.poll() is not None:
            self.launch(old)

    def move_slot(self, key):
        """Moves the key's slot to the next primary by the steps of redis-cli, one key at a time."""
        slot, source, primaries = key_slot(key.encode()), self.primary_of(key), self.primaries()
        target = primaries[primaries.index(source) - 1]
        cluster(target, "SETSLOT", slot, "IMPORTING", self.ids[source])
        cluster(source, "SETSLOT", slot, "MIGRATING", self.ids[target])
        while keys := cluster(source, "GETKEYSINSLOT", slot, 1):
            time.sleep(KEY_MOVE_S)
            source.client.migrate(HOST, target.port, keys, 0, timeout=60_000)
        time.sleep(KEY_MOVE_S)
        for server in dict.fromkeys([target, source, *primaries]):
            cluster(server, "SETSLOT", slot, "NODE", self.ids[target])
        return target


def cluster(server, *words):
    return server.client.execute_command("CLUSTER", *words)
