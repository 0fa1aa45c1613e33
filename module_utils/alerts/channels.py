"""The services that deliver alerts: the settings, length limit and escaping of each."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from ..errors import BadSetting
from ..hermes import homes
from ..host import programs, sqlite_locks
from ..next_step import name_of
from ..text import printable
from ..wording import COLLECTION
from . import http, message
from .formats import Alert
from .http import Undelivered

# Holds `name`, `type`, the settings of that type and, for sending, those of http.Route. The values are secrets.
Channel = dict[str, str]

HERMES = "hermes"
HERMES_TIMEOUT = 60.0

_NO_BREAK = "\u200b"
# Discord may block a client that does not name itself in this form.
_DISCORD_AGENT = f"DiscordBot ({COLLECTION}, {message.FORMAT})"
# Telegram shows this id in links to the General topic, but accepts messages for that topic only without an id.
_GENERAL_TOPIC = 1
_NTFY_PRIORITY = {message.OK: 3, message.WARNING: 4, message.CRITICAL: 5}


def _slack(channel: Channel, alert: Alert) -> None:
    def escape(text: str) -> str:
        return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")

    body = {"text": _fitted(alert, 4000, escape), "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    http.request(channel["url"], body, channel)


def _telegram(channel: Channel, alert: Alert) -> None:
    url = f"{channel.get('url', 'https://api.telegram.org').rstrip('/')}/bot{channel['token']}/sendMessage"
    body: dict[str, object] = {
        "chat_id": channel["chat_id"],
        "text": _fitted(alert, 4096),
        "link_preview_options": {"is_disabled": True},
    }
    topic = int(channel.get("message_thread_id", _GENERAL_TOPIC))
    if topic != _GENERAL_TOPIC:
        body["message_thread_id"] = topic
    try:
        http.request(url, body, channel)
    except Undelivered as refusal:
        # A group gets a new id when it becomes a supergroup, which a change of its settings can cause.
        moved_to = http.field(refusal.answer, "parameters", "migrate_to_chat_id")
        if not moved_to:
            raise
        http.request(url, {**body, "chat_id": moved_to}, channel)


def _discord(channel: Channel, alert: Alert) -> None:
    def fence(text: str) -> str:
        return f"```\n{re.sub('`(?=`)', '`' + _NO_BREAK, text)}\n```"

    # Without `wait`, Discord reports success before it has saved the message.
    url = urlsplit(channel["url"])
    query = [part for part in url.query.split("&") if part and not part.startswith("wait=")]
    body = {"content": _fitted(alert, 2000, fence), "allowed_mentions": {"parse": []}}
    http.request(url._replace(query="&".join([*query, "wait=true"])).geturl(), body, channel, agent=_DISCORD_AGENT)


def _ntfy(channel: Channel, alert: Alert) -> None:
    """Posts JSON to the server's root URL, which keeps the text out of HTTP headers."""
    url = urlsplit(channel["url"])
    root, _, topic = url.path.rstrip("/").rpartition("/")
    body = {
        "topic": topic,
        "title": message.title(alert)[:200],
        "message": message.text(alert, lambda text: len(json.dumps(text, ensure_ascii=False).encode()) <= 4096),
        "priority": _NTFY_PRIORITY[alert["severity"]],
    }
    http.request(url._replace(path=root + "/").geturl(), body, channel, channel.get("token"))


def _webhook(channel: Channel, alert: Alert) -> None:
    evidence = [printable(line)[:1000] for line in alert["evidence"][:20]]
    body = {**alert, "evidence": evidence, "text": _fitted(alert, 8000)}
    http.request(channel["url"], body, channel, channel.get("token"))


def _hermes(channel: Channel, alert: Alert) -> None:
    def disarm(text: str) -> str:
        """Defuses markup: Hermes attaches the file named after MEDIA:, and passes tags and mentions to the platform."""
        return re.sub(r"(?i)(media(?=:)|\[(?=\[)|\](?=\()|<|@(?=everyone|here|channel))", rf"\1{_NO_BREAK}", text)

    command = homes.command(channel["python"], alert["home"], "send", f"--to={channel['target']}", "--file=-")
    variables = {**os.environ, **_proxy_variables(channel), "HERMES_HOME": alert["home"], "PYTHONUTF8": "1"}
    try:
        # It opens the session store, to add the alert to the chat's conversation.
        with sqlite_locks.standing_in(os.path.join(alert["home"], homes.STORE)):
            done = programs.run(command, HERMES_TIMEOUT, _fitted(alert, 1900, disarm).encode(), env=variables, cwd="/")
    except programs.TimedOut:
        raise Undelivered(f"hermes send did not end within {HERMES_TIMEOUT:g} s") from None
    except OSError as error:
        raise Undelivered(f"Hermes' interpreter cannot be run: {error.strerror}") from None
    if done.status:
        raise Undelivered(f"hermes send exited with status {done.status}", final=done.status == 2)


def _proxy_variables(route: http.Route) -> dict[str, str]:
    settings = {"http_proxy": "proxy", "https_proxy": "proxy", "no_proxy": "no_proxy"}
    given = {name: route[setting] for name, setting in settings.items() if setting in route}
    return {**given, **{name.upper(): value for name, value in given.items()}}


def _fitted(alert: Alert, limit: int, escape: Callable[[str], str] = str) -> str:
    """Returns the escaped text within `limit` UTF-16 units, the strictest count that any of these services uses."""
    return escape(message.text(alert, lambda text: len(escape(text).encode("utf-16-le")) <= 2 * limit))


class _Kind(NamedTuple):
    send: Callable[[Channel, Alert], None]
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()


KINDS = {
    "slack": _Kind(_slack, ("url",)),
    "telegram": _Kind(_telegram, ("token", "chat_id"), ("url", "message_thread_id")),
    "discord": _Kind(_discord, ("url",)),
    "ntfy": _Kind(_ntfy, ("url",), ("token",)),
    "webhook": _Kind(_webhook, ("url",), ("token",)),
    HERMES: _Kind(_hermes, ("target",)),
}


def parse(entries: Sequence[Mapping[str, object]]) -> list[Channel]:
    """A channel is named after its type, so it keeps its queue when its URL is corrected."""
    channels, seen = [], Counter[str]()
    for number, entry in enumerate(entries, 1):
        # A secret read from a file or a vault often ends in a newline.
        given = {name: str(value).strip() for name, value in entry.items() if value is not None and str(value).strip()}
        kind, place = given.pop("type", "").lower(), f"Entry {number} of {name_of('alerts')}"
        if kind not in KINDS:
            raise BadSetting(f"{place} needs a type: one of {', '.join(KINDS)}.")
        required, optional = KINDS[kind][1:]
        if not set(required) <= given.keys() <= {*required, *optional}:
            may = f", and may have {' and '.join(optional)}" if optional else ""
            raise BadSetting(f"{place} is of type {kind}. It must have {' and '.join(required)}{may}, and no more.")
        if "url" in given:
            require_url(given["url"], f"The url in entry {number} of {name_of('alerts')}")
        if kind == "ntfy" and not urlsplit(given["url"]).path.strip("/"):
            raise BadSetting(f"{place} has a url without a topic. Give it as https://ntfy.sh/TOPIC.")
        if not re.fullmatch(r"[!-~]*", given.get("token", "")):
            raise BadSetting(f"{place} has a token with a space or a special character. Copy it again.")
        if not re.fullmatch(r"[1-9][0-9]*", given.get("message_thread_id", "1")):
            raise BadSetting(f"{place} has a message_thread_id that is no number. It ends the topic's link.")
        seen[kind] += 1
        channels.append({"name": kind if seen[kind] == 1 else f"{kind} {seen[kind]}", "type": kind, **given})
    return channels


def require_url(url: str, what: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not re.fullmatch(r"[!-~]+", url):
        raise BadSetting(f"{what} must start with https:// or http://, and hold no space. Copy it again.")
