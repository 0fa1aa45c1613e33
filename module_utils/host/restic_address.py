"""The address of a restic repository. It can hold a login, and where that lies is known only if it is well formed."""

from __future__ import annotations

import re
from urllib.parse import unquote

_HOST = r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::(?:[1-5]?\d{1,4}|6[0-5]\d{3}))?"
_PATH = r"(?:/[^@:?#]*)?"
# What Go's parser takes as part of a login. Any other character would end the login, or be quoted in an error.
_LOGIN = r"(?:[A-Za-z0-9._~!$&'()*+,;=:@-]|%[0-9a-fA-F]{2})+"
# Each kind of address: its pattern, and the same in words.
_FORMS = {
    "rest": (
        rf"rest:(?:https?://(?:{_LOGIN}@)?{_HOST}{_PATH}|http\+unix://(?:{_LOGIN}@)?/[^@:]+:[^@:]*)",
        "rest:https://LOGIN:PASSWORD@HOST/PATH, where a character such as / or # in the login is written %2F or %23",
    ),
    "s3": (rf"s3:(?:https?://|//)?{_HOST}{_PATH}", "s3:HOST/BUCKET/PATH, with its keys in env"),
    "sftp": (
        rf"sftp:(?://(?:[^:/]+@)?{_HOST}{_PATH}|[^:/]+:[^@]*)",
        "sftp:USER@HOST:PATH, without a password, since it uses an SSH key",
    ),
    **{
        kind: (rf"{kind}:[^@:]+(?::[^@:]*)?", f"{kind}:BUCKET:PATH, with its keys in env")
        for kind in ("b2", "azure", "gs", "swift")
    },
    "rclone": (r"rclone:(?!.*://[^/]*@).+", "rclone:REMOTE:PATH, with its login in rclone's own settings"),
}
_FOLDER = r"/(?!.*(?:://|:.*@)).*"
_LOGIN_IN_A_URL = re.compile(r"(?<=://)([^/\s]*)@")
_OPTION_OF_RCLONE = re.compile(r""",\w+=("[^"]*"|'[^']*'|[^,:]*)""")


def fault(address: str) -> str | None:
    """Returns what the address should be like, if it is not. The answer never quotes it."""
    kind = address.partition(":")[0]
    if kind in _FORMS:
        pattern, form = _FORMS[kind]
        return None if re.fullmatch(pattern, address) else f"needs a repository of the form {form}"
    if re.fullmatch(_FOLDER, address):
        return None
    return "needs a repository that is a full path, or begins with a kind such as rest:, s3: or sftp:"


def without_login(address: str) -> str:
    """The login's name goes too: it may be a token, or have changed places with the password."""
    if address.startswith("rclone:"):
        return _OPTION_OF_RCLONE.sub("", address)
    return address if address.startswith("sftp:") else _LOGIN_IN_A_URL.sub("", address)


def secrets(address: str) -> list[str]:
    logins = [part for login in _LOGIN_IN_A_URL.findall(address) for part in (login, login.rpartition(":")[2])]
    options = _OPTION_OF_RCLONE.findall(address) if address.startswith("rclone:") else []
    return [*logins, *map(unquote, logins), *options]


def scrub(text: str) -> str:
    return _LOGIN_IN_A_URL.sub("", text)
