"""Why restic failed. Its exit status tells three causes apart, from 0.17 on; for the rest there are only its words."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping

from ..errors import NoSpace, StatedbError
from ..text import printable
from .restic_settings import Settings


class Failed(StatedbError):
    code = "offsite_failed"


class Missing(Failed):
    """The storage has answered, and has no such repository."""

    code = "offsite_missing"


class NoBucket(Missing):
    """So the address is wrong, unless the first repository is still to be made."""


class Locked(Failed):
    code = "offsite_locked"


class WrongPassword(Failed):
    code = "offsite_password"


class Unreachable(Failed):
    code = "offsite_unreachable"


class Denied(Failed):
    code = "offsite_denied"


class Full(Failed):
    code = "offsite_full"


_NO_ROOM = r"no space left|quota exceeded|insufficient storage|\(507\)"
# The first match counts. S3 says "does not exist" of a key and of a bucket, so those come before a missing repository.
_CAUSES: tuple[tuple[type[Failed], int | None, str, str], ...] = (
    (
        WrongPassword,
        12,
        "wrong password",
        "does not take the password. Correct it in statedb_offsite. If you are changing it, give the old one there as "
        "old_password",
    ),
    (
        Locked,
        11,
        "already locked",
        "is locked by another restic, such as that of hermes_ops.statedb.maintenance. Try again later: a lock that "
        "was left behind is removed after 30 minutes",
    ),
    (
        Full,
        None,
        _NO_ROOM,
        "is full. Make room there, or lower statedb_offsite_keep and run hermes_ops.statedb.maintenance",
    ),
    (
        Denied,
        None,
        r"\(40[13]\)|unauthorized|forbidden|(permission|access) denied|read-only file system|access key|signature|"
        r"security token|no credentials|authenticat|authorization|invalid_grant",
        "refuses access. Check the login or the key in statedb_offsite, or the owner of the folder",
    ),
    (
        NoBucket,
        None,
        r"(bucket|container) (does not|doesn't) exist|no such bucket|bucket not found",
        "is in a bucket that does not exist. Check the address in statedb_offsite",
    ),
    (
        Unreachable,
        None,
        r"x509|certificate",
        "cannot be reached, because its certificate is not trusted. For a private certificate authority, name its file "
        "as SSL_CERT_FILE in the env of statedb_offsite",
    ),
    (
        Unreachable,
        None,
        r"dial (tcp|unix)|connection (refused|reset|lost)|no such host|timeout|timed out|tls:|unable to start the sftp|"
        r"HTTPS client|\bEOF\b|broken pipe|\(50[234]\)",
        "cannot be reached. Check the network and the server",
    ),
    (
        Missing,
        10,
        r"unable to open config file.*(does not exist|no such file or directory|\(404\))",
        "does not exist. Check the address in statedb_offsite, and that its disk is mounted",
    ),
)


def explain(settings: Settings, status: int, errors: str, own: Mapping[str, str]) -> StatedbError:
    """`own` has the start of each path on this machine that restic writes to, with words for that place."""
    lines = list(_complaints(settings.without_secrets(errors))) or [f"exit status {status}"]
    for line, start in ((line, start) for line in lines for start in own if start in line):
        if re.search(_NO_ROOM, line):
            return NoSpace(f"Too little disk in {own[start]}. The repository is not at fault. {_said(line)}")
        if "Fatal:" in line:
            return StatedbError(f"restic cannot write in {own[start]}. {_said(line)}", code="io_error")
    plain = [re.sub(r"\S*[/@]\S*", "", line) for line in lines]  # a path can hold any word
    for kind, its_status, words, sentence in _CAUSES:
        telling = [line for line, text in zip(lines, plain) if re.search(words, text, re.IGNORECASE)]
        if telling or status == its_status:
            return kind(f"The repository {settings.shown} {sentence}. {_said((telling or lines)[0])}")
    fatal = next((line for line in lines if "Fatal:" in line and "context canceled" not in line), lines[-1])
    return Failed(f"The repository {settings.shown} has failed. Check its room, and the server's log. {_said(fatal)}")


def _complaints(errors: str) -> Iterator[str]:
    """Leaves out the files that a backup could not read, since they are not why it failed."""
    for line in filter(None, map(str.strip, errors.splitlines())):
        try:
            message = dict(json.loads(line))
        except (ValueError, TypeError):
            yield line
        else:
            if "item" not in message:
                yield str(message.get("message", line))


def _said(line: str) -> str:
    return f"restic said: {printable(line)[:400].rstrip('.')}."
