"""Runs restic, which encrypts, deduplicates and stores. Secrets reach it in its environment, never as arguments."""

from __future__ import annotations

import os
import re
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..errors import BadSetting, StatedbError
from ..next_step import name_of, step
from . import accounts, mounts, programs, restic_errors
from .restic_errors import Failed, Full, Locked, Missing, Unreachable, WrongPassword
from .restic_settings import ResticSettings

__all__ = ["Full", "Restic", "ResticSettings", "find"]

# It made the snapshot, but could not read every file.
_INCOMPLETE = 3
_NO_FILE = "snapshot is empty"

_OLDEST = (0, 14)
_GET_ANOTHER = step(
    "Install restic 0.14 or later. Debian 12 and Ubuntu 24.04 have it, and RHEL has it in EPEL. Elsewhere, as on "
    "Debian 11, put the program from https://github.com/restic/restic/releases in /usr/local/bin, or name it with "
    "{restic_path}."
)
# Go ignores a file that is missing, and then blames the server's certificate.
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "RESTIC_CACERT", "RESTIC_TLS_CLIENT_CERT")

# From 0.17 on, restic tries anything again for 15 minutes, and no option shortens that. Its waits grow as it goes.
_RETRY = re.compile(r"returned error, retrying after (?:([\d.]+)s|[\d.]+ms|(\d+m[\d.]+s)):")
_LONGEST_WAIT = 10
_ANSWER_WITHIN = 12
_ASK_EVERY = 15
_TO_REMOVE_ITS_LOCK = 5


@dataclass
class Restic:
    """One repository, as one user."""

    settings: ResticSettings
    account: accounts.Account
    cache: str | None = None
    # Descriptors that restic inherits. If we are killed and it goes on, their locks then last until it ends.
    locks: Sequence[int] = ()
    # Root takes this user's rights for restic, which that user then cannot look into.
    acting_as: accounts.Account | None = None
    password: str = field(init=False, repr=False)  # the one that is in use
    _has_answered: bool = field(init=False, default=False)

    def __post_init__(self) -> None:
        self.password = self.settings.password

    def run(self, *words: str, cwd: str = "/", stdin: str = "") -> programs.Done:
        """Raises if restic fails. A backup may still have a status: it could not read some files, or found none."""
        with mounts.through(self.account.passages):
            if not (self._has_answered or self.settings.is_folder or words[0] == "init"):
                self._knock()
                self._has_answered = True
            try:
                return self._with_any_password(words, cwd, stdin)
            except Locked:
                self._run(["unlock"])  # it removes only locks whose restic has died
                return self._run(words, cwd, stdin)

    def _with_any_password(self, words: Sequence[str], cwd: str, stdin: str) -> programs.Done:
        *first, last = dict.fromkeys((self.password, self.settings.password, *self.settings.former))
        for self.password in first:
            with suppress(WrongPassword):
                return self._run(words, cwd, stdin)
        self.password = last
        return self._run(words, cwd, stdin)

    def _run(self, words: Sequence[str], cwd: str = "/", stdin: str = "") -> programs.Done:
        done = self._start(words, self.password, self._patience(words), _TO_REMOVE_ITS_LOCK, cwd, stdin)
        if done.status and not (words[0] == "backup" and (done.status == _INCOMPLETE or _NO_FILE in done.errors)):
            raise self._failure(words, done.status, done.errors)
        return done

    def _patience(self, words: Sequence[str]) -> Callable[[str], None]:
        """An upload may take days, so it has no time limit. It ends when the server refuses it or stops answering."""
        asked_at, retries_seen, unanswered = time.monotonic(), 0, 0

        def check(errors: str) -> None:
            nonlocal asked_at, retries_seen, unanswered
            retries = _RETRY.findall(errors)
            is_new, retries_seen = len(retries) > retries_seen, len(retries)
            if is_new:
                failure = self._failure(words, 1, errors)
                is_lasting = any(minutes or float(seconds or 0) > _LONGEST_WAIT for seconds, minutes in retries)
                if is_lasting or failure.code not in (Failed.code, Unreachable.code):
                    raise failure
            if is_new or unanswered or time.monotonic() - asked_at > _ASK_EVERY:
                try:
                    # With the password it reads files too, which a server or a mount whose disk hangs cannot give.
                    self._knock(self.password)
                    unanswered = 0
                except Unreachable:
                    if unanswered:
                        raise
                    unanswered = 1
                except (Missing, WrongPassword):
                    pass  # that is an answer
                asked_at = time.monotonic()

        return check

    def _knock(self, password: str = "") -> None:
        """Raises unless the server answers, and has the repository. Without a password, restic stops right after it has
        found that out, so the time limit can be short even on a slow host."""
        limit = 2 * _ANSWER_WITHIN if password else _ANSWER_WITHIN
        words, deadline = ["cat", "config", "--no-lock"], time.monotonic() + limit

        def check(errors: str) -> None:
            is_late = time.monotonic() > deadline
            if len(_RETRY.findall(errors)) >= (1 if is_late else 2):
                raise self._failure(words, 1, errors)
            if is_late:
                raise Unreachable(
                    f"The repository {self.settings.shown} cannot be reached: it did not answer within "
                    f"{limit} s. Check the network and the server."
                )

        done = self._start(words, password, check, 0.5)
        if done.status and not re.search(r"empty password|unable to read password", done.errors):
            raise self._failure(words, done.status, done.errors)

    def _start(
        self,
        words: Sequence[str],
        password: str,
        check: Callable[[str], None],
        grace: float,
        cwd: str = "/",
        stdin: str = "",
    ) -> programs.Done:
        secrets = {"RESTIC_REPOSITORY": self.settings.repository, "RESTIC_PASSWORD": password}
        cache = [f"--cache-dir={self.cache}", "--cleanup-cache"] if self.cache else ["--no-cache"]
        options = {**self._options, "env": {**self._options["env"], **secrets, "PWD": cwd}, "cwd": cwd}
        command = [self._program, *cache, *words]
        with self.acting_as.acting() if self.acting_as else nullcontext():
            return programs.supervise(command, check, grace, stdin.encode(), pass_fds=self.locks, **options)

    @cached_property
    def _options(self) -> dict[str, Any]:
        options = self.account.spawn_options()
        inherited = {name: value for name, value in options["env"].items() if not name.startswith("RESTIC_")}
        for name in (each for each in _CERTIFICATES if self.settings.env.get(each)):
            paths = re.split(r"[:,]", self.settings.env[name])
            with self.account.acting():
                if not any(os.access(each, os.R_OK, effective_ids=True) for each in paths):
                    raise BadSetting(
                        f"{name} in {name_of('offsite')} is {self.settings.env[name]}, which is missing or which "
                        f"{self.account.name} cannot read. Put the certificate there."
                    )
        return {**options, "env": {**inherited, **self.settings.env}, "umask": 0o077}

    @cached_property
    def _program(self) -> str:
        program = find(self.settings, self.account)
        if not self.account.uid and os.path.exists(program) and not accounts.is_roots_alone(program):
            raise StatedbError(
                f"Root does not run {program}, since another user can change it.",
                step(
                    "Name the user of Hermes with {hermes_user}, or a restic of root's with {restic_path}.",
                    otherwise=step("Run this as the user of Hermes, or name a restic of root's with {restic_path}."),
                ),
                code="no_restic",
            )
        try:
            said = programs.run([program, "version"], 60, **self._options).output
        except OSError as error:
            raise StatedbError(
                f"{self.account.name} cannot run {program} ({error.strerror}).", _GET_ANOTHER, code="no_restic"
            ) from None
        version = re.search(r"restic (\d+)\.(\d+)", said)
        if not version or (int(version[1]), int(version[2])) < _OLDEST:
            fault = f"is {version[0]}, whose copies could not be found again" if version else "does not give a version"
            raise StatedbError(f"{program} {fault}.", _GET_ANOTHER, code="no_restic")
        return program

    def _failure(self, words: Sequence[str], status: int, errors: str) -> StatedbError:
        temporary = self._options["env"].get("TMPDIR") or "/tmp"
        own = {restic_errors.TEMPORARY: f"{temporary}, its temporary folder"}
        if self.cache:
            own[self.cache] = f"{self.cache}, its cache"
        for target in (each.removeprefix("--target=") for each in words if each.startswith("--target=")):
            own[target] = f"{target}, to which the copy is fetched"
        return restic_errors.explain(self.settings, status, errors, own)


def find(settings: ResticSettings, account: accounts.Account) -> str:
    """The program from restic's own site comes first, since it is installed where the distribution's is too old."""
    program = account.expand(settings.restic_path or "restic")
    path = settings.env.get("PATH") or account.spawn_options()["env"].get("PATH", "")
    folders = [each for each in path.split(":") if os.path.isabs(each) and each not in ("/usr/bin", "/bin")]
    if not account.uid:
        folders = list(filter(accounts.is_roots_alone, folders))
    return shutil.which(program, path=":".join((*folders, "/usr/local/bin", "/usr/bin"))) or program
