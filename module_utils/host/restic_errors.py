"""Why restic failed. Its exit status tells three causes apart, from 0.17 on; for the rest there are only its words."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping

from ..errors import NoSpace, StatedbError
from ..next_step import step
from ..text import printable
from .restic_settings import ResticSettings

TEMPORARY = "restic-temp-"


class Failed(StatedbError):
    """Each kind knows how restic tells of it, by a status or by words, and what the repository's fault is."""

    code = "offsite_failed"
    status: int | None = None
    words, fault = "", "has failed"
    remedy = step("Check its room, and the server's log.")


class WrongPassword(Failed):
    code, status = "offsite_password", 12
    words, fault = "wrong password", "does not take the password"
    remedy = step("Correct it in {offsite}. If you are changing it, give the old one there as old_password.")


class Locked(Failed):
    code, status = "offsite_locked", 11
    words, fault = "already locked", "is locked by another restic, such as one that removes old copies"
    remedy = step("Try again later: a lock that was left behind is removed after 30 minutes.")


class Full(Failed):
    code = "offsite_full"
    words, fault = r"no space left|quota exceeded|insufficient storage|\(507\)", "is full"
    remedy = step(
        "Make room there, or lower {offsite_keep} and run {maintenance}.",
        otherwise=step("Make room there, or remove old copies with restic forget --prune."),
    )


class Denied(Failed):
    code, fault = "offsite_denied", "refuses access"
    words = (
        r"\(40[13]\)|unauthorized|forbidden|(permission|access) denied|read-only file system|access key|signature|"
        r"security token|no credentials|authenticat|authorization|invalid_grant"
    )
    remedy = step("Check the login or the key in {offsite}, or the owner of the folder.")


class Unreachable(Failed):
    code, fault = "offsite_unreachable", "cannot be reached"
    words = (
        r"dial (tcp|unix)|connection (refused|reset|lost)|no such host|timeout|timed out|tls:|unable to start the sftp|"
        r"HTTPS client|\bEOF\b|broken pipe|\(50[234]\)"
    )
    remedy = step("Check the network and the server.")


class Untrusted(Unreachable):
    words, fault = r"x509|certificate", "cannot be reached, because its certificate is not trusted"
    remedy = step("For a private certificate authority, name its file as SSL_CERT_FILE in the env of {offsite}.")


class Missing(Failed):
    """The storage has answered, and has no such repository."""

    code = "offsite_missing"
    status: int | None = 10
    words, fault = r"unable to open config file.*(does not exist|no such file or directory|\(404\))", "does not exist"
    remedy = step("Check the address in {offsite}, and that its disk is mounted.")


class NoBucket(Missing):
    """So the address is wrong, unless the first repository is still to be made."""

    status, fault = None, "is in a bucket that does not exist"
    words = r"(bucket|container) (does not|doesn't) exist|no such bucket|bucket not found"
    remedy = step("Check the address in {offsite}.")


# The first match counts. S3 says "does not exist" of a key and of a bucket, so those come before a missing repository.
_KINDS = (WrongPassword, Locked, Full, Denied, NoBucket, Untrusted, Unreachable, Missing)
_ANOTHER_FOLDER = step("TMPDIR in the env of {offsite} names another folder.")


def explain(settings: ResticSettings, status: int, errors: str, own: Mapping[str, str]) -> StatedbError:
    """`own` has the start of each path on this machine that restic writes to, with words for that place."""

    def said(line: str) -> str:
        quoted = printable(settings.without_secrets(line))[:400].rstrip(".")
        return f"restic said: {quoted or f'exit status {status}'}."

    lines, repository = list(_complaints(errors)) or [""], f"The repository {settings.shown}"
    for line, start in ((line, start) for line in lines for start in own if start in line):
        remedy = _ANOTHER_FOLDER if start == TEMPORARY else step("Check that folder and its disk.")
        if re.search(Full.words, line):
            return NoSpace(f"Too little disk in {own[start]}. The repository is not at fault. {said(line)}", remedy)
        if "Fatal:" in line:
            return StatedbError(f"restic cannot write in {own[start]}. {said(line)}", remedy, code="io_error")
    plain = [re.sub(r"\S*[/@]\S*", "", line) for line in lines]  # a path can hold any word
    for kind in _KINDS:
        telling = [line for line, text in zip(lines, plain) if re.search(kind.words, text, re.IGNORECASE)]
        if telling or status == kind.status:
            return kind(f"{repository} {kind.fault}. {said((telling or lines)[0])}", kind.remedy)
    fatal = next((line for line in lines if "Fatal:" in line and "context canceled" not in line), lines[-1])
    return Failed(f"{repository} {Failed.fault}. {said(fatal)}", Failed.remedy)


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
