"""The way out of a host: the heartbeat, proxies, certificates, and the environment of a test alert."""

import os
import ssl
import subprocess

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.alerts import outbox
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import notify

from testbed.receiver import Receiver, Reply
from tests.support.watchdog import Watchdog

SECRET = "s3cr3t"


@pytest.fixture
def jobs(tmp_path, receiver, monkeypatch):
    """Of a home that has no store yet."""
    monkeypatch.setattr(outbox, "TRIES", 1)
    (tmp_path / "home").mkdir()
    return Watchdog(tmp_path / "home", receiver, scheduler="none")


@pytest.fixture
def other():
    with Receiver() as other:
        yield other


def with_login(url):
    return url.replace("//", f"//me:{SECRET}@")


def paths(receiver):
    return [each["path"] for each in receiver.requests]


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Reply(404), "HTTP 404"),
        (Reply(200, b"OK (not found)"), "no active check"),
        (Reply(200, b"OK (rate limited)"), "too often"),
        (Reply(200, {"ok": False, "msg": SECRET}), "no active check"),
    ],
)
def test_a_refused_heartbeat_fails_the_test(jobs, receiver, reply, words):
    jobs.configure(heartbeat_url=f"{receiver.url}/{SECRET}")
    receiver.replies.extend([Reply(), reply])
    reasons = notify.send_test(jobs.loaded)
    assert reasons["webhook"] is None and words in reasons["heartbeat"] and SECRET not in str(reasons)
    assert notify.send_test(jobs.loaded) == {"webhook": None, "heartbeat": None}


def test_uptime_kuma_is_told_of_a_failure_in_the_query(jobs, receiver):
    jobs.configure(heartbeat_url=receiver.url + "/kuma/api/push/abc?status=up&msg=OK&ping=")
    jobs.run("watch")
    jobs.log("file is not a database")
    receiver.replies.append(Reply(500))
    jobs.run("watch")
    assert paths(receiver) == [
        "/kuma/api/push/abc?status=up&msg=OK&ping=",
        "/hook",
        "/kuma/api/push/abc?status=down&msg=an+alert+is+undelivered",
    ]


def test_no_login_follows_a_redirect(jobs, receiver, other):
    """The heartbeat goes through a proxy, and is sent on to a host that the environment exempts from it."""
    jobs.configure(alerts=[], heartbeat_url=with_login(receiver.url), proxy_url=with_login(receiver.url))
    receiver.replies.append(Reply(302, "", (("Location", other.url + "/moved"),)))
    with notify.environment({"no_proxy": other.url.removeprefix("http://")}):
        assert notify.beat(jobs.loaded) is None
    logins = {"Authorization", "Proxy-Authorization"}
    assert logins <= receiver.requests[0]["headers"].keys()
    assert paths(other) == ["/moved"] and not logins & other.requests[0]["headers"].keys()


def test_the_inventorys_proxy_carries_real_alerts_but_not_those_for_an_exempt_host(jobs, receiver, other):
    jobs.configure(proxy_url=other.url)
    with notify.environment({"PATH": os.defpath}):
        jobs.run("watch")
        jobs.log("file is not a database")
        other.replies.append(Reply(403))
        assert jobs.events("watch") == [] and paths(other) == [receiver.url + "/hook"]
        jobs.configure(no_proxy=["example.org", "127.0.0.1"])
        assert jobs.events("watch") == [("alert", "store")] and len(other.requests) == 1


@pytest.mark.parametrize(
    ("scheme", "status", "words"),
    [
        ("http", 407, "HTTP 407, the proxy wants a valid login"),
        ("https", 407, "HTTP 407, the proxy wants a valid login"),
        ("https", 403, "HTTP 403 from the proxy"),
    ],
)
def test_a_proxys_refusal_is_named(jobs, receiver, other, scheme, status, words):
    url = receiver.url.replace("http", scheme)
    jobs.configure(alerts=[{"type": "webhook", "url": f"{url}/{SECRET}"}], proxy_url=with_login(other.url))
    other.replies.append(Reply(status))
    reason = notify.send_test(jobs.loaded)["webhook"]
    assert words in reason and SECRET not in reason and not receiver.requests


def test_a_private_authority_is_trusted_from_the_inventory_and_not_from_the_login(jobs, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "ca.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    subprocess.run([*command.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate], check=True)
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Receiver()
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    url = server.url.replace("http", "https")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with server:
        jobs.configure(alerts=[{"type": "webhook", "url": url + "/hook"}], heartbeat_url=url + "/beat")
        assert ["set statedb_ca_file" in each for each in notify.send_test(jobs.loaded).values()] == [True, True]
        jobs.configure(ca_file=str(certificate))
        assert notify.send_test(jobs.loaded) == {"webhook": None, "heartbeat": None}
        certificate.unlink()
        assert "statedb_ca_file cannot be loaded" in notify.send_test(jobs.loaded)["webhook"]
    assert paths(server) == ["/hook", "/beat"]


def test_a_test_alert_does_not_have_the_logins_proxy(jobs, receiver, other, monkeypatch):
    monkeypatch.delenv("no_proxy")
    monkeypatch.setenv("http_proxy", other.url)
    assert notify.send_test(jobs.loaded) == {"webhook": None}
    assert paths(receiver) == ["/hook"] and not other.requests and os.environ["http_proxy"] == other.url


@pytest.mark.parametrize(
    ("scheduler", "place", "text"),
    [
        ("cron", "environment", 'http_proxy="{}"'),
        ("cron", "crontab", "# no_proxy=*\nhttp_proxy = {}\n* * * * * no_proxy=* true"),
        ("systemd", "systemctl", "LANG=C\nhttp_proxy=$'{}'"),
        ("hermes", "home/.env", "export HTTP_PROXY={}"),
    ],
)
def test_a_test_alert_has_the_schedulers_proxy(jobs, receiver, other, tmp_path, monkeypatch, scheduler, place, text):
    """Scripts stand in for crontab and systemctl."""
    text = text.format(other.url)
    if place in ("crontab", "systemctl"):
        text = f"#!/bin/sh\ncat <<'END'\n{text}\nEND"
    (tmp_path / place).write_text(text + "\n")
    (tmp_path / place).chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.defpath}")
    monkeypatch.setattr(notify, "_PAM_ENVIRONMENT", str(tmp_path / "environment"))
    jobs.configure(scheduler=scheduler)
    assert notify.send_test(jobs.loaded) == {"webhook": None}
    assert paths(other) == [receiver.url + "/hook"] and not receiver.requests


def test_hermes_cron_passes_on_the_gateways_proxy_and_none_of_its_secrets(tmp_path):
    argv = ["/hermes", "-c", "import sys; print(flush=True); sys.stdin.read()", "gateway"]
    variables = {"HERMES_HOME": str(tmp_path), "https_proxy": "http://127.0.0.1:1", "API_KEY": SECRET}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv, executable="/usr/bin/python3", env=variables, **pipes) as gateway:
        gateway.stdout.readline()
        (tmp_path / "gateway.pid").write_text(f'{{"pid": {gateway.pid}}}')
        found = notify.environment_of("hermes", str(tmp_path))
    assert found["https_proxy"] == variables["https_proxy"] and "API_KEY" not in found
