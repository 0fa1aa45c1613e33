"""One request to an outside service. Its URL is a secret, so no error quotes it or the answer."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from ..host import deadline

TIMEOUT = 10.0


class Undelivered(Exception):
    """`wait` is what the service asked for. `final`: the same request would be refused again."""

    def __init__(self, reason: str, *, wait: float | None = None, final: bool = False) -> None:
        super().__init__(reason)
        self.wait, self.final = wait, final


def request(url: str, body: dict[str, Any] | None, token: str | None = None) -> None:
    """A POST of JSON, or without a body a GET."""
    # These take longer to import than a quiet watch job takes to run.
    import urllib.error
    import urllib.request
    from http.client import HTTPException

    class NoRedirects(urllib.request.HTTPRedirectHandler):
        """urllib would follow one with a GET, drop the alert and report success."""

        def redirect_request(self, *_: Any) -> None:
            return None

    url, authorization = _credentials(url, token)
    headers = {"User-Agent": "statedb", **authorization, **({"Content-Type": "application/json"} if body else {})}
    data = json.dumps(body, ensure_ascii=False).encode(errors="replace") if body else None
    opener = urllib.request.build_opener(*([NoRedirects] if body else []))
    try:
        # A socket's timeout covers neither the name lookup nor an answer that drips.
        with deadline.within(TIMEOUT):
            try:
                opener.open(urllib.request.Request(url, data, headers)).close()
            except urllib.error.HTTPError as answer:
                with answer:
                    wait = _wait(answer.headers.get("Retry-After"), answer.read(8192)) if answer.code == 429 else None
                final = answer.code < 500 and answer.code not in (408, 429)
                raise Undelivered(f"HTTP {answer.code}", wait=wait, final=final) from None
    except deadline.Overdue:
        raise Undelivered(f"no answer within {TIMEOUT:g} s") from None
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", None)
        cause = cause if isinstance(cause, Exception) else error
        said = getattr(cause, "reason", None) or getattr(cause, "strerror", None)
        raise Undelivered(str(said or type(cause).__name__)) from None


def _credentials(url: str, token: str | None) -> tuple[str, dict[str, str]]:
    """urllib does not understand user:password@host."""
    import base64
    from urllib.parse import unquote_to_bytes, urlsplit

    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    basic = login and f"Basic {base64.b64encode(unquote_to_bytes(login)).decode()}"
    value = f"Bearer {token}" if token else basic
    return parts._replace(netloc=host).geturl(), {"Authorization": value} if value else {}


def _wait(header: str | None, body: bytes) -> float | None:
    """Slack says it in the header, Discord in the body, and Telegram one level down."""
    hints: list[Any] = [header]
    with suppress(ValueError, AttributeError):
        said = json.loads(body)
        hints = [said.get("retry_after"), said.get("parameters", {}).get("retry_after"), header]
    for hint in hints:
        with suppress(TypeError, ValueError):
            if float(hint) >= 0:
                return float(hint)
    return None
