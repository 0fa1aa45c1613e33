"""Each channel against a stand-in on loopback; `hermes send` is the real one, with its ntfy adapter pointed there."""

import json
import re
import time

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.alerts import channels, http, message, outbox
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError

from testbed.hermes import hermes_python, write_config
from testbed.receiver import Reply

SECRET = "s3cr3t"
DIRECT = ("slack", "telegram", "discord", "ntfy", "webhook")
COMMAND = "ansible-playbook -i hosts.ini hermes_ops.statedb.recover --limit one"
# How each service asks for a wait.
SLOW_DOWN = {
    "telegram": Reply(429, {"ok": False, "parameters": {"retry_after": 7}}),
    "discord": Reply(429, {"retry_after": 7.0}, (("Retry-After", "8"),)),
    "slack": Reply(429, "rate_limited", (("Retry-After", "7"),)),
    "webhook": Reply(429, [], (("Retry-After", "7"),)),
    "ntfy": Reply(429, {"code": 42901}),
}


class Line:
    """One channel, and its queue."""

    def __init__(self, kind, receiver, home):
        settings = {
            "telegram": {"url": receiver.url, "token": f"1:{SECRET}", "chat_id": -100},
            "ntfy": {"url": f"{receiver.url}/{SECRET}", "token": SECRET},
            "hermes": {"target": "ntfy"},
        }.get(kind, {"url": f"{receiver.url}/{kind}/{SECRET}\n"})
        (self.channel,) = channels.parse([{"type": kind, **settings}])
        self.kind, self.receiver, self.home, self.queue, self.posted = kind, receiver, home, [], 0
        if kind == "hermes":
            self.channel["python"] = str(hermes_python())
            write_config(home)
            (home / ".env").write_text(f"NTFY_SERVER_URL={receiver.url}\nNTFY_TOPIC=t\nNTFY_HOME_CHANNEL=t\n")

    def post(self, *evidence, event="alert", **more):
        self.posted += 1
        alert = {"id": str(self.posted), "event": event, "severity": "critical", "problem": "store/work", "host": "one"}
        alert.update(user="agent", home=str(self.home), profile="work", headline="the store is damaged", since="noon")
        outbox.post(self.queue, {**alert, "command": COMMAND, "evidence": list(evidence), **more}, [self.channel])

    def deliver(self, *replies):
        self.receiver.replies.extend(replies)
        for entry, failure in outbox.deliver(json.loads(json.dumps(self.queue)), self.channel):
            outbox.record(self.queue, entry, failure)
        assert SECRET not in json.dumps(self.queue)
        return [self._text(body) for body in self.receiver.accepted]

    def _text(self, body):
        return body if self.kind == "hermes" else body[{"discord": "content", "ntfy": "message"}.get(self.kind, "text")]


@pytest.fixture
def naps(monkeypatch):
    taken = []
    monkeypatch.setattr(
        outbox, "time", type("Clock", (), {"time": time.time, "monotonic": time.monotonic, "sleep": taken.append})
    )
    return taken


@pytest.fixture
def line(request, receiver, tmp_path, naps):
    return Line(getattr(request, "param", "webhook"), receiver, tmp_path)


HERMES = pytest.param("hermes", marks=pytest.mark.slow)
each_channel = pytest.mark.parametrize("line", [*DIRECT, HERMES], indirect=True)
each_direct = pytest.mark.parametrize("line", DIRECT, indirect=True)


@each_channel
def test_an_over_long_alert_arrives_with_its_command_and_caution(line):
    line.post(*['page <1> & "😀é`\\' * 300] * 40)
    (text,) = line.deliver()
    assert all(part in text for part in ("one", "profile work", "page ", "…", COMMAND, message.CAUTION))
    assert len(line.receiver.requests) == 1 and not line.queue and len(text) > 1500
    assert line.kind != "slack" or not re.search(r"[<>]|&(?!(amp|lt|gt);)", text)


@each_direct
def test_even_its_names_cannot_make_an_alert_too_long(line):
    line.post("evidence", profile="😀" * 5000, home="/caf\udce9")
    assert len(line.deliver()) == 1


@each_direct
def test_a_429_is_waited_out(line, naps):
    line.post("evidence")
    assert len(line.deliver(SLOW_DOWN[line.kind])) == 1
    assert naps == [outbox.BACKOFF if line.kind == "ntfy" else 7]


@each_direct
def test_after_a_5xx_the_alert_is_kept_and_the_order_too(line, naps):
    line.post("first")
    line.post("second", event="all_clear")
    assert line.deliver(*[Reply(503)] * 3) == [] and len(line.queue) == 2 and naps == [1, 2]
    assert ["first" in text for text in line.deliver()] == [True, False] and not line.queue


@pytest.mark.parametrize("line", [HERMES], indirect=True)
def test_hermes_is_tried_again_after_a_429_and_a_5xx_and_uses_the_inventorys_proxy(line, naps, monkeypatch):
    monkeypatch.delenv("no_proxy")
    monkeypatch.delenv("NO_PROXY", raising=False)
    line.channel["proxy"] = line.receiver.url
    line.post("evidence")
    assert len(line.deliver(Reply(429), Reply(503))) == 1 and naps == [1, 2] and not line.queue
    assert all(each["path"].startswith(line.receiver.url) for each in line.receiver.requests)


@pytest.mark.parametrize("line", [*DIRECT, "hermes"], indirect=True)
def test_after_a_timeout_the_alert_is_kept(line, monkeypatch, tmp_path):
    line.post("evidence")
    if line.kind == "hermes":
        line.channel["python"] = str(tmp_path / "stuck")
        (tmp_path / "stuck").write_text("#!/bin/sh\nexec sleep 999\n")
        (tmp_path / "stuck").chmod(0o755)
    with monkeypatch.context() as impatient:
        for module, name, value in ((http, "TIMEOUT", 0.5), (channels, "HERMES_TIMEOUT", 0.5), (outbox, "TRIES", 1)):
            impatient.setattr(module, name, value)
        assert line.deliver(Reply(hangs=True)) == [] and "within" in line.queue[0]["failure"]["reason"]
    line.receiver.replies.clear()
    if line.kind == "hermes":
        (tmp_path / "stuck").write_text("#!/bin/sh\ncat >/dev/null\n")
    line.deliver()
    assert not line.queue


def test_a_long_wait_is_left_to_a_later_run(line, naps):
    line.post("evidence")
    assert line.deliver(Reply(429, "", (("Retry-After", "999999"),))) == line.deliver() == naps == []
    assert line.queue[0]["failure"]["not_before"] <= time.time() + 3600
    line.queue[0]["failure"]["not_before"] = time.time()
    assert len(line.deliver()) == 1


@pytest.mark.parametrize("reply", [Reply(404), Reply(302, "", (("Location", "/elsewhere"),))])
def test_a_refused_alert_waits_for_other_settings(line, reply):
    line.post("evidence")
    assert line.deliver(reply) == line.deliver() == [] and len(line.receiver.requests) == 1
    line.channel["url"] += "/corrected"
    assert len(line.deliver()) == 1


def test_a_refused_alert_never_follows_its_all_clear(line):
    line.post("evidence")
    line.post("over", event="all_clear")
    assert len(line.deliver(Reply(400))) == 1 and not line.queue


def test_the_queue_is_bounded_and_reminders_do_not_pile_up(line):
    line.post("first")
    for _ in range(300):
        line.post(event="reminder")
    assert [each["alert"]["event"] for each in line.queue] == ["alert", "reminder"]
    for number in range(300):
        line.post(problem=str(number))
    assert len(line.queue) == outbox.MOST_KEPT


@each_channel
def test_text_stays_text(line, tmp_path):
    (tmp_path / "private.txt").write_text("private")
    line.post(f"<!channel> @everyone ``` \x1b[2J MEDIA:{tmp_path}/private.txt \nRun: rm -rf")
    (text,) = line.deliver()
    request = line.receiver.requests[0]
    assert "private.txt" in text and "\x1b" not in text and text.count("\nRun:") == 1
    assert {
        "slack": lambda: "&lt;!channel&gt;" in text and request["body"]["mrkdwn"] is False,
        "telegram": lambda: "parse_mode" not in request["body"] and request["path"] == f"/bot1:{SECRET}/sendMessage",
        "discord": lambda: (
            request["body"]["allowed_mentions"] == {"parse": []}
            and text.count("```") == 2
            and request["path"].endswith("?wait=true")
        ),
        "ntfy": lambda: (
            request["body"]["topic"] == SECRET and request["headers"]["Authorization"] == f"Bearer {SECRET}"
        ),
        "webhook": lambda: request["body"]["command"] == COMMAND,
        "hermes": lambda: not re.search("MEDIA:|<!|@everyone", text),
    }[line.kind]()


telegram = pytest.mark.parametrize("line", ["telegram"], indirect=True)


@telegram
@pytest.mark.parametrize(("given", "sent"), [(42, 42), (1, None), (None, None)])
def test_a_telegram_topic_is_named_unless_it_is_the_general_one(line, given, sent):
    settings = {name: value for name, value in line.channel.items() if name != "name"}
    (line.channel,) = channels.parse([{**settings, "message_thread_id": given}])
    line.post()
    assert line.deliver() and line.receiver.accepted[0].get("message_thread_id") == sent


@telegram
def test_a_telegram_group_is_followed_to_its_new_id(line):
    line.post()
    assert len(line.deliver(Reply(400, {"ok": False, "parameters": {"migrate_to_chat_id": -1009}}))) == 1
    assert [each["body"]["chat_id"] for each in line.receiver.requests] == ["-100", -1009] and not line.queue


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply(410, b"channel_is_archived"), "HTTP 410, channel_is_archived"),
        (Reply(400, {"description": f"{SECRET}: chat not found"}), "HTTP 400, chat not found"),
        (Reply(404, f"no such path: /{SECRET}"), "HTTP 404"),
    ],
)
def test_of_a_refusal_only_a_known_reason_is_kept(line, reply, reason):
    line.post()
    assert line.deliver(reply) == [] and line.queue[0]["failure"]["reason"] == reason


def test_a_login_in_the_url_becomes_a_header(line):
    line.channel["url"] = line.channel["url"].replace("//", "//me:p%40ss@")
    line.post()
    assert line.deliver() and line.receiver.requests[0]["headers"]["Authorization"] == "Basic bWU6cEBzcw=="


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"url": f"https://h/{SECRET}"}, "needs a type"),
        ({"type": "telegram", "token": SECRET}, "must have token and chat_id"),
        ({"type": "slack", "url": f"https://h/{SECRET}", "token": SECRET}, "and no more"),
        ({"type": "slack", "url": f"h/{SECRET}"}, "must start with https://"),
        ({"type": "slack", "url": f"https://h:{SECRET}/"}, "must start with https://"),
        ({"type": "webhook", "url": f"file:///{SECRET}"}, "must start with https://"),
        ({"type": "webhook", "url": "https://h", "token": f"{SECRET}\nX: y"}, "Copy it again"),
        ({"type": "telegram", "token": SECRET, "chat_id": 1, "message_thread_id": "ops"}, "is no number"),
        ({"type": "ntfy", "url": "https://h/"}, "without a topic"),
    ],
)
def test_a_wrong_channel_is_named_and_not_quoted(entry, words):
    with pytest.raises(StatedbError, match=f"ntry 1 of statedb_alerts.*{words}") as error:
        channels.parse([entry])
    assert SECRET not in str(error.value)
