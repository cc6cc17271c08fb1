import pytest

from rillet.errors import Invalid
from rillet.store.url import Layout, parse_url


def test_a_sentinel_url_keeps_the_two_logins_apart():
    url = parse_url("rediss+sentinel://app:p%2F@ss@a,[::1]:5/my%20set/2?sentinel_password=x+y")
    assert (url.layout, url.master) == (Layout.SENTINEL, "my set")
    assert url.addresses == [("a", 26379), ("::1", 5)]
    assert url.options == {"ssl": True, "username": "app", "password": "p/@ss", "db": 2}
    assert url.sentinel_options == {"ssl": True, "username": None, "password": "x+y"}


@pytest.mark.parametrize(
    ("text", "layout", "addresses", "options"),
    [
        ("redis://h", Layout.SINGLE, [("h", 6379)], {"ssl": False, "db": 0}),
        ("REDIS://:word@h:1/3", Layout.SINGLE, [("h", 1)], {"password": "word", "db": 3}),
        ("unix:///a%20b/s?db=1", Layout.SINGLE, [], {"unix_socket_path": "/a b/s", "db": 1}),
        ("redis+cluster://a:1,b:2/", Layout.CLUSTER, [("a", 1), ("b", 2)], {"ssl": False}),
        (
            "rediss+cluster://a?ssl_check_hostname=false",
            Layout.CLUSTER,
            [("a", 6379)],
            {"ssl": True, "ssl_check_hostname": False},
        ),
    ],
)
def test_other_forms(text, layout, addresses, options):
    url = parse_url(text)
    assert (url.layout, url.addresses) == (layout, addresses)
    assert options.items() <= url.options.items()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("http://:hunter2@h", "must start with"),
        (":hunter2@h:6379", "must start with"),
        ("redis://:hunter2@", "must have the form"),
        ("redis://u:hunter2/x@h", "percent-encode"),
        ("redis://u:hunter2?hunter2=1@h", "percent-encode"),
        ("redis://:hunter2@a,b", "must have the form"),
        ("redis://:hunter2@h:99999", "HOST:PORT"),
        ("redis://:hunter2@h/first", r"\[/DB\]"),
        ("redis://:hunter2@h?ssl_ca_certs=ca.pem", "options of this Redis URL"),
        ("rediss://:hunter2@h?ssl_ca_certs=/nowhere", "ssl_ca_certs does not name a file"),
        ("rediss://:hunter2@h?ssl_cert_reqs=maybe", "ssl_cert_reqs must be"),
        ("redis+sentinel://:hunter2@a:1,b:2", "/MASTER"),
        ("redis+sentinel://u:1/hunter2@a:1", "/MASTER"),
        ("redis+sentinel://:hunter2@a:1,,b:2/m", "/MASTER"),
        ("redis+cluster://:hunter2@a:1/1", "must have the form"),
        ("redis+cluster://a:1?sentinel_password=hunter2", "options of this Redis URL"),
        ("unix://:hunter2@", "unix://PATH"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(text, cause):
    with pytest.raises(Invalid, match=cause) as refusal:
        parse_url(text)
    assert "hunter2" not in str(refusal.value)
