"""Makes one request to an external service. The URL is a secret, so no error quotes it or the response."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote_to_bytes, urlsplit

from ..next_step import name_of
from ..process import deadline

if TYPE_CHECKING:
    from urllib.request import OpenerDirector

TIMEOUT = 10.0
AGENT = "statedb"

# The inventory's settings for outgoing requests, where set: `proxy`, `no_proxy` and `ca_file`.
Route = Mapping[str, str]

_MOST_READ = 8192
# The reasons that Slack, Telegram and Discord give for a refusal. No other text from a response is passed on.
_REASONS = (
    "channel_is_archived",
    "channel_not_found",
    "action_prohibited",
    "invalid_token",
    "no_service",
    "chat not found",
    "message thread not found",
    "TOPIC_CLOSED",
    "bot was kicked",
    "bot was blocked",
    "Unknown Webhook",
    "Invalid Webhook Token",
)


class Undelivered(Exception):
    """A request failed. `wait` is the delay that the service asked for. `final` means that the same request would be
    refused again. `answer` is the body of the refusal, and is never shown."""

    def __init__(self, reason: str, *, wait: float | None = None, final: bool = False, answer: bytes = b"") -> None:
        super().__init__(reason)
        self.wait, self.final, self.answer = wait, final, answer


def request(
    url: str, body: Mapping[str, object] | None, route: Route, token: str | None = None, agent: str = AGENT
) -> bytes:
    """Sends `body` as JSON in a POST, or a GET if there is no body. Returns the start of the response."""
    # These take longer to import than a quiet watch job takes to run.
    import urllib.error
    import urllib.request
    from http.client import HTTPException

    url, authorization = _credentials(url, token)
    headers = {"User-Agent": agent, **authorization, **({"Content-Type": "application/json"} if body else {})}
    data = json.dumps(body, ensure_ascii=False).encode(errors="replace") if body else None
    try:
        # A socket timeout covers neither the DNS lookup nor a response that trickles in.
        with deadline.within(TIMEOUT):
            try:
                with _opener(url, route).open(urllib.request.Request(url, data, headers)) as answer:
                    return bytes(answer.read(_MOST_READ))
            except urllib.error.HTTPError as refusal:
                with refusal:
                    said = refusal.read(_MOST_READ)
                raise _refused(refusal.code, refusal.headers.get("Retry-After"), said) from None
    except deadline.Overdue:
        raise Undelivered(f"no answer within {TIMEOUT:g} s") from None
    except (OSError, HTTPException, ValueError) as error:
        raise _not_reached(error) from None


def field(answer: bytes, *path: str) -> Any:
    """Returns a nested field of a JSON response, or None if there is no such field."""
    with suppress(ValueError, LookupError, TypeError):
        value = json.loads(answer)
        for name in path:
            value = value[name]
        return value
    return None


def _opener(url: str, route: Route) -> OpenerDirector:
    import ssl
    import urllib.request

    class Redirects(urllib.request.HTTPRedirectHandler):
        def redirect_request(self, request: Any, *answer: Any) -> urllib.request.Request | None:
            """Follows only redirects of a GET. urllib would turn a POST into a GET, drop the alert and report success.
            It would also send our credentials, and the proxy's, to the redirect's target."""
            target = answer[-1]
            if request.data or urlsplit(target).scheme not in ("http", "https"):
                return None
            return urllib.request.Request(target, headers={"User-Agent": AGENT})

    handlers: list[urllib.request.BaseHandler] = [Redirects()]
    direct = route["no_proxy"].split(",") if "no_proxy" in route else []
    if any(f".{urlsplit(url).hostname}".endswith(f".{name}") for name in direct):
        handlers.append(urllib.request.ProxyHandler({}))
    elif "proxy" in route:
        handlers.append(urllib.request.ProxyHandler(dict.fromkeys(("http", "https"), route["proxy"])))
    if "ca_file" in route:
        context = ssl.create_default_context()
        try:
            context.load_verify_locations(route["ca_file"])
        except OSError as error:
            raise Undelivered(f"{name_of('ca_file')} cannot be loaded: {error.strerror}") from None
        handlers.append(urllib.request.HTTPSHandler(context=context))
    return urllib.request.build_opener(*handlers)


def _refused(status: int, retry_after: str | None, answer: bytes) -> Undelivered:
    if status == 407:
        return _proxy_refused(status)
    reason = next((f", {text}" for text in _REASONS if text.encode() in answer), "")
    wait = _wait(retry_after, answer) if status == 429 else None
    final = status < 500 and status not in (408, 429)
    return Undelivered(f"HTTP {status}{reason}", wait=wait, final=final, answer=answer)


def _proxy_refused(status: int) -> Undelivered:
    """This error is never final: the service has not seen the request, and a proxy can be fixed without a rollout."""
    if status == 407:
        return Undelivered(f"HTTP 407, the proxy wants a valid login; give it in {name_of('proxy_url')}")
    return Undelivered(f"HTTP {status} from the proxy, which does not connect to the service")


def _not_reached(error: Exception) -> Undelivered:
    import ssl

    cause = getattr(error, "reason", None)
    cause = cause if isinstance(cause, Exception) else error
    # http.client gives the proxy's answer to CONNECT in no other form.
    tunnel = re.match(r"Tunnel connection failed: (\d+)", str(cause))
    if tunnel:
        return _proxy_refused(int(tunnel[1]))
    if isinstance(cause, ssl.SSLCertVerificationError):
        return Undelivered(f"its certificate is not trusted; for a private authority, set {name_of('ca_file')}")
    return Undelivered(str(getattr(cause, "reason", None) or getattr(cause, "strerror", None) or type(cause).__name__))


def _credentials(url: str, token: str | None) -> tuple[str, dict[str, str]]:
    """Moves user:password@ from the URL to an Authorization header, since urllib does not understand that form."""
    import base64

    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    basic = login and f"Basic {base64.b64encode(unquote_to_bytes(login)).decode()}"
    value = f"Bearer {token}" if token else basic
    return parts._replace(netloc=host).geturl(), {"Authorization": value} if value else {}


def _wait(header: str | None, answer: bytes) -> float | None:
    """Returns the requested retry delay. Slack puts it in a header, Discord in the body, Telegram in `parameters`."""
    hints: list[Any] = [field(answer, "retry_after"), field(answer, "parameters", "retry_after"), header]
    for hint in hints:
        with suppress(TypeError, ValueError):
            if float(hint) >= 0:
                return float(hint)
    return None
