"""The settings for the copies off the host, and the passwords that follow from them.

The inventory's password gives one for each host, and that one for each of the host's repositories. Neither step can be
undone. docs/how-to/rebuild-a-lost-host.md has the same two steps for people, so they must never change.
"""

from __future__ import annotations

import hashlib
import hmac
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Optional, TypedDict

from ..errors import BadSetting, StatedbError
from ..next_step import name_of
from . import restic_address

# What a password opens.
FLEET, HOST, REPOSITORY = "fleet", "host", "repository"

_TYPED = ("repository", "password", "old_password", "env")
_ADDED = ("host", "restic_path", "series", "watchdog_dir", "opens", "key_files")
_NOT_SECRET = re.compile(r".*(_FILE|_DIR|CERT|PATH|REGION|TMPDIR)")
_SWITCH = re.compile(r"\d|true|false", re.IGNORECASE)


class StoredRepository(TypedDict):
    repository: str
    password: str
    env: dict[str, str]
    host: str
    restic_path: Optional[str]  # noqa: UP045 (Python 3.9 evaluates it when a record is read)


@dataclass(frozen=True)
class ResticSettings:
    """The defaults fit the settings that the jobs keep, whose password is their repository's own."""

    repository: str = field(repr=False)
    password: str = field(repr=False)
    env: dict[str, str] = field(default_factory=dict, repr=False)
    host: str = ""
    restic_path: str | None = None
    opens: str = REPOSITORY
    old_password: str | None = field(default=None, repr=False)  # while it is being changed; it `opens` the same
    # To try as they are, if the repository has no key for `password` yet.
    former: tuple[str, ...] = field(default=(), repr=False)
    # Keys that the workstation has made for repositories in a folder, by the repository's name.
    key_files: dict[str, str] = field(default_factory=dict, repr=False)
    series: str | None = None
    watchdog_dir: str | None = None

    @classmethod
    def parse(cls, given: object, name: str | None = None) -> ResticSettings:
        """No error quotes a value, since each may be a secret."""

        def bad(cause: str) -> StatedbError:
            example = '{repository: "rest:https://backup.example.org/", password: "..."}'
            return BadSetting(f"{name or name_of('offsite')} {cause}. Write it like {example}.")

        def text(key: str) -> str | None:
            return str(values.get(key) or "").strip() or None

        if not isinstance(given, Mapping) or not given.keys() <= {*_TYPED, *_ADDED}:
            raise bad(f"must be a dictionary with no keys but {', '.join(_TYPED)}")
        values, (repository, password, old, env) = given, (given.get(key) for key in _TYPED)
        if not (isinstance(repository, str) and repository.strip().isprintable()):
            raise bad("needs a repository")
        repository = repository.strip().removeprefix("local:")
        if fault := restic_address.fault(repository):
            raise bad(fault)
        # YAML reads 0123 and 1.50 as numbers, which would not be the password that the operator has noted.
        if not (isinstance(password, str) and password.strip() and "\0" not in password):
            raise bad("needs a password. Put it in quotes if it is a number")
        if not (old is None or (isinstance(old, str) and "\0" not in old)):
            raise bad("has an old_password that is no text. Put it in quotes")
        if not isinstance(env or {}, Mapping) or not all(re.fullmatch(r"\w+", str(each)) for each in env or ()):
            raise bad("has an env that is no dictionary of environment variables")
        variables = {str(key): str(value) for key, value in (env or {}).items() if value is not None}
        if any(key.startswith(("RESTIC_PASSWORD", "RESTIC_REPOSITORY")) for key in variables):
            raise bad("has restic's password or repository in env, which every host is given. Take that out")
        return cls(
            repository,
            password.strip(),  # one that is read from a file ends with a newline, which restic strips too
            variables,
            text("host") or os.uname().nodename,
            text("restic_path"),
            HOST if text("opens") == HOST else FLEET,
            text("old_password"),
            key_files=dict(given.get("key_files") or {}),
            series=text("series"),
            watchdog_dir=text("watchdog_dir"),
        )

    @property
    def is_folder(self) -> bool:
        return self.repository.startswith("/")

    @property
    def shown(self) -> str:
        return restic_address.without_login(self.repository)

    def of_host(self, host: str) -> ResticSettings:
        """Returns settings that open that host's repositories, and no others."""
        if self.opens != FLEET:
            return replace(self, host=host)
        old = self.old_password and _for_host(self.old_password, host)
        # Release 0.2.0 gave every repository the inventory's own password.
        former = tuple(filter(None, (self.password, self.old_password)))
        return replace(
            self, host=host, opens=HOST, password=_for_host(self.password, host), old_password=old, former=former
        )

    def of_repository(self, name: str) -> ResticSettings:
        """Returns settings that open only the repository of that name. The address stays the one above it."""
        if self.opens == REPOSITORY:
            return self
        own = self.of_host(self.host)
        old = (_for_repository(own.old_password, name),) if own.old_password else ()
        password = _for_repository(own.password, name)
        return replace(own, opens=REPOSITORY, password=password, old_password=None, former=(*old, *own.former))

    def below(self, name: str) -> ResticSettings:
        """Returns the settings for a repository in a folder of this one."""
        base = self.repository
        if re.fullmatch(r"(b2|azure|gs|swift):[^:]*", base):
            base += ":"
        return replace(self.of_repository(name), repository=base + ("" if base.endswith((":", "/")) else "/") + name)

    def comes_from(self, password: str) -> bool:
        """Whether `password` is the inventory's, or its old one. A host can tell that without being given it."""
        own = self.of_host(self.host)
        return own.opens == HOST and _for_host(password, self.host) in (own.password, own.old_password)

    def as_stored(self) -> StoredRepository:
        assert self.opens == REPOSITORY
        return StoredRepository(
            repository=self.repository,
            password=self.password,
            env=self.env,
            host=self.host,
            restic_path=self.restic_path,
        )

    def without_secrets(self, line: str) -> str:
        """Takes a line that restic has printed. A short secret would garble any other text."""
        values = [
            each for name, each in self.env.items() if not (_NOT_SECRET.fullmatch(name) or _SWITCH.fullmatch(each))
        ]
        secrets = (self.password, *self.former, *restic_address.secrets(self.repository), *values)
        parts = {part.strip() for each in secrets for part in each.splitlines()} - {""}
        # The longest first, so that a secret within another does not leave the rest of that one.
        pattern = "|".join(map(re.escape, sorted(parts, key=len, reverse=True)))
        return re.sub(pattern, "***", restic_address.scrub(line))


@cache
def _for_host(password: str, host: str) -> str:
    """It is slow on purpose, so that a host cannot guess its way back to a weak password."""
    return hashlib.scrypt(password.encode(), salt=f"statedb:{host}".encode(), n=2**14, r=8, p=1, dklen=32).hex()


def _for_repository(password: str, name: str) -> str:
    return hmac.new(password.encode(), name.encode(), "sha256").hexdigest()
