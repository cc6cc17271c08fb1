"""Each kind of URL, with TLS and a password."""

import shutil
import subprocess

import pytest

from loadtest.service import RedisServer, free_port
from loadtest.topologies.sets import HOST, MASTER, cluster
from rillet.errors import Unavailable
from rillet.store.binary import find_server
from tests.support import eventually
from tests.topologies.support import store_at


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """Redis's settings for one self-signed certificate."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    folder = tmp_path_factory.mktemp("tls")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    names = f"-subj /CN=redis -addext subjectAltName=IP:{HOST} -keyout key.pem -out cert.pem"
    subprocess.run(f"{request} {names}".split(), cwd=folder, check=True, capture_output=True)
    certificate, key = folder / "cert.pem", folder / "key.pem"
    return {"tls-cert-file": certificate, "tls-key-file": key, "tls-ca-cert-file": certificate}


def secure_url(scheme, port, tls, path=""):
    files = f"ssl_ca_certs={tls['tls-cert-file']}&ssl_certfile={tls['tls-cert-file']}"
    return f"{scheme}://app:word@{HOST}:{port}{path}?{files}&ssl_keyfile={tls['tls-key-file']}"


def secure_server(folder, tls, **config):
    user = "app on >word ~rillet:* +@all"
    return RedisServer(folder, tls_port=free_port(), user=user, **tls, **config)


def assert_needs_the_password_and_the_certificate(url):
    with store_at(url, timeout_s=10) as store:
        assert store.create().append(1).header.seq == 1
    for mistaken, cause in [
        (url.replace(":word@", ":guess@"), "refused the user name or password"),
        (url.partition("?")[0], "SSLCertVerificationError"),
    ]:
        with store_at(mistaken) as store, pytest.raises(Unavailable, match=cause):
            store.check()


def test_a_single_redis(tmp_path, tls):
    with secure_server(tmp_path, tls) as server:
        url = secure_url("rediss", server.config["tls-port"], tls)
        assert_needs_the_password_and_the_certificate(url)


def test_a_cluster(tmp_path, tls):
    config = {"cluster_enabled": "yes", "cluster_port": free_port(), "tls_cluster": "yes"}
    with secure_server(tmp_path, tls, **config) as server:
        cluster(server, "ADDSLOTSRANGE", 0, 16383)
        eventually(lambda: b"cluster_state:ok" in cluster(server, "INFO"))
        url = secure_url("rediss+cluster", server.config["tls-port"], tls)
        assert_needs_the_password_and_the_certificate(url)


def test_sentinel(tmp_path, tls):
    with secure_server(tmp_path, tls) as server:
        port, config = free_port(), tmp_path / "sentinel.conf"
        settings = tls | {"bind": HOST, "port": 0, "tls-port": port, "tls-replication": "yes"}
        settings["sentinel monitor"] = f"{MASTER} {HOST} {server.config['tls-port']} 1"
        config.write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
        with subprocess.Popen([find_server()[0], config, "--sentinel"], cwd=tmp_path) as sentinel:
            try:
                url = secure_url("rediss+sentinel", port, tls, f"/{MASTER}")
                assert_needs_the_password_and_the_certificate(url)
            finally:
                sentinel.kill()
