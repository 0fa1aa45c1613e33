"""Secrets and alert channels as people type or copy them. No error quotes one."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from urllib.parse import parse_qsl, unquote, urlsplit

from ..alerts import channels
from ..errors import BadSetting

ChannelEntry = dict[str, str]

_OFF = ("off", "none", "never")
_LONGEST_FILE = 1 << 16
_SERVICES = {
    "slack": r"https://hooks\.slack\.com/",
    "discord": r"https://(\w+\.)?discord(app)?\.com/",
    "telegram": r"https://api\.telegram\.org/",
    "ntfy": r"(https://)?ntfy\.sh/",
}
_BOT_API = re.compile(r"(?P<url>https?://.+?)/bot(?P<token>[^/?]+)(/\w*)?(\?(?P<query>.*))?")
_BOT_AND_CHAT = re.compile(r"(\w+://)?(bot)?(?P<token>\d+:[\w-]+)/(?P<chat_id>[-@]?\w+)([/:](?P<thread>\d+))?/?")


def is_off(value: str) -> bool:
    return value.strip().lower() in _OFF


def resolve(value: str, flag: str) -> str:
    """`file:PATH` and `@PATH` stand for the text of a file, and `env:NAME` for that of a variable."""
    value = value.strip()
    if value.startswith(("file:", "@")):
        return read(re.sub(r"^(@|file:(//(?=/))?)", "", value), flag)
    if value.startswith("env:"):
        name = value.removeprefix("env:")
        if not (value := os.environ.get(name, "").strip()):
            raise BadSetting(f"{flag} names the variable {name}, which is empty or not exported. Export it.")
    if not value:
        raise BadSetting(f"{flag} has an empty value. To turn it off, give `off`.")
    return value


def read(path: str, flag: str) -> str:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            content = file.read(_LONGEST_FILE + 1)
    except OSError as error:
        # A secret is easily given where its file was asked for.
        raise BadSetting(f"The file that {flag} names cannot be read: {error.strerror}. Check its path.") from None
    try:
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig").strip()
    except UnicodeError:
        text = ""
    if not text or "\0" in text or len(content) > _LONGEST_FILE:
        raise BadSetting(f"{path}, which {flag} names, is empty or no short text. Put the secret alone in it.")
    return text


def assignments(values: Sequence[str], flag: str) -> Iterator[tuple[str, str | None]]:
    """Yields each NAME=VALUE, or None as the value of a word that has none. A file can have one on each line."""
    for line in (line.strip() for value in values for line in resolve(value, flag).splitlines()):
        if line and not line.startswith("#"):
            match = re.fullmatch(r"(?:export +)?(\w+) *=(.*)", line)
            yield (match[1], _unquoted(match[2])) if match else (line, None)


def alerts(typed: Sequence[str], kept: Sequence[ChannelEntry]) -> list[ChannelEntry]:
    """The typed channels replace the kept ones of their types."""
    new: list[ChannelEntry] = []
    for name, value in assignments(typed, "--alert"):
        if value is None and is_off(name):
            kept = []
            continue
        if value is None:
            value = _unquoted(name)
            name = next((kind for kind, start in _SERVICES.items() if re.match(start, value)), "")
        kind = name.lower()
        if kind not in channels.KINDS:
            raise BadSetting(f"--alert takes TYPE=URL, where TYPE is one of {', '.join(channels.KINDS)}.")
        kept = [each for each in kept if each["type"] != kind]
        if not is_off(value) and (entry := _entry(kind, _unquoted(resolve(value, f"--alert {kind}")))) not in new:
            new.append(entry)
    return [*kept, *new]


def _entry(kind: str, value: str) -> ChannelEntry:
    if kind == channels.HERMES:
        return {"type": kind, "target": value}
    if kind == "telegram":
        return {"type": kind, **_telegram(value)}
    # No server is sent what follows a #.
    url, _, token = value.partition("#token=")
    if re.match(_SERVICES.get(kind, "$").replace("https://", ""), url):
        url = f"https://{url}"
    channels.require_url(url, f"The URL of --alert {kind}")
    if kind == "ntfy" and not urlsplit(url).path.strip("/"):
        raise BadSetting("The URL of --alert ntfy has no topic. Give it as https://ntfy.sh/TOPIC.")
    return {"type": kind, "url": url, **({"token": token} if token else {})}


def _telegram(value: str) -> ChannelEntry:
    if short := _BOT_AND_CHAT.fullmatch(value):
        topic = {"message_thread_id": short["thread"]} if short["thread"] else {}
        return {"token": short["token"], "chat_id": short["chat_id"], **topic}
    whole = _BOT_API.fullmatch(value)
    query = dict(parse_qsl(whole["query"] or "")) if whole else {}
    if not whole or "chat_id" not in query:
        raise BadSetting(
            "--alert telegram needs the bot's token and the chat. Give TOKEN/CHAT_ID, or in quotes "
            "https://api.telegram.org/botTOKEN/sendMessage?chat_id=CHAT_ID."
        )
    chat: ChannelEntry = {name: query[name] for name in ("chat_id", "message_thread_id") if name in query}
    return {"url": whole["url"], "token": unquote(whole["token"]), **chat}


def _unquoted(value: str) -> str:
    value = value.strip()
    return value[1:-1] if len(value) > 1 and value[0] + value[-1] in ('""', "''", "<>") else value
