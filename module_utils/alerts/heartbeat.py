"""Pings a dead man's switch service, which raises its own alarm when the pings stop or report a failure."""

from __future__ import annotations

import re
from urllib.parse import parse_qsl, urlencode, urlsplit

from . import http

HOME = "{home}"

_UPTIME_KUMA = re.compile(r"/api/push/[^/]+/?$")


def url_for(pattern: str, host: str, home: str) -> str:
    """Fills in `{host}` and `{home}`, using only the characters that healthchecks.io allows in a check's name."""
    for placeholder, name in (("{host}", host), (HOME, home)):
        pattern = pattern.replace(placeholder, re.sub(r"[^a-z0-9_-]", "-", name.lower()))
    return pattern


def send(url: str, trouble: str | None, route: http.Route) -> None:
    answer = http.request(_failing(url, trouble) if trouble else url, None, route)
    # healthchecks.io, and older releases of Uptime Kuma, refuse with the status 200.
    if answer.strip() == b"OK (not found)" or http.field(answer, "ok") is False:
        raise http.Undelivered("the service has no active check at this URL", final=True)
    if answer.strip() == b"OK (rate limited)":
        raise http.Undelivered("the service ignored it, since this URL is requested too often", final=True)


def _failing(url: str, trouble: str) -> str:
    parts = urlsplit(url)
    if not _UPTIME_KUMA.search(parts.path):
        return parts._replace(path=parts.path.rstrip("/") + "/fail").geturl()
    # The URL that Uptime Kuma hands out says status=up.
    query = {**dict(parse_qsl(parts.query)), "status": "down", "msg": trouble}
    return parts._replace(query=urlencode(query)).geturl()
