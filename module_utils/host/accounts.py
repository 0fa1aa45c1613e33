"""User accounts, and doing things as one of them."""

from __future__ import annotations

import os
import pwd
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ..errors import StatedbError

NEEDS_ROOT = "Log in as a user with sudo, and add -K if it asks for a password."

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Account(NamedTuple):
    name: str
    uid: int
    gid: int
    home: str

    @property
    def needs_switch(self) -> bool:
        return is_root() and self.uid != 0

    def expand(self, path: str) -> str:
        """`~` is this account's home, whoever runs the program."""
        return self.home + path[1:] if path == "~" or path.startswith("~/") else os.path.expanduser(path)

    def may_write(self, folder: str) -> bool:
        with self.acting():
            return os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK, effective_ids=True)

    def groups(self) -> list[int]:
        return os.getgrouplist(self.name, self.gid)

    def spawn_options(self, **variables: str) -> dict[str, Any]:
        """Arguments for `subprocess` that start a program as this account, with nothing of root's."""
        if not self.needs_switch:
            # A login over SSH reads no profile, and so lacks the folder that Hermes installs its launcher in.
            path = f"{os.environ.get('PATH', _PATH)}:{self.home}/.local/bin"
            return {"env": {**os.environ, "PATH": path, **variables}, "cwd": "/"}
        environment = {
            "HOME": self.home,
            "USER": self.name,
            "LOGNAME": self.name,
            "LANG": "C.UTF-8",
            "PATH": f"{self.home}/.local/bin:{_PATH}",
            **variables,
        }
        return {"env": environment, "cwd": "/", "user": self.uid, "group": self.gid, "extra_groups": self.groups()}

    @contextmanager
    def acting(self) -> Iterator[None]:
        """Touch files with this account's rights, so that its links cannot lead root anywhere."""
        if not self.needs_switch:
            yield
            return
        groups, gid = os.getgroups(), os.getegid()
        os.setgroups(self.groups())
        os.setegid(self.gid)
        os.seteuid(self.uid)
        try:
            yield
        finally:
            os.seteuid(0)
            os.setegid(gid)
            os.setgroups(groups)


def is_root() -> bool:
    return os.geteuid() == 0


def by_uid(uid: int, gid: int | None = None) -> Account:
    try:
        return _account(pwd.getpwuid(uid))
    except KeyError:
        # The owner of a container's volume often has no entry on the host.
        return Account(str(uid), uid, uid if gid is None else gid, "/")


def by_name(name: str) -> Account:
    try:
        return _account(pwd.getpwnam(name))
    except KeyError:
        if name.isdecimal():
            return by_uid(int(name))
        raise StatedbError(f"There is no user {name!r} on this host. Correct statedb_hermes_user.") from None


def current() -> Account:
    return by_uid(os.geteuid(), os.getegid())


def everyone() -> list[Account]:
    return [_account(entry) for entry in pwd.getpwall()]


def _account(entry: pwd.struct_passwd) -> Account:
    return Account(entry.pw_name, entry.pw_uid, entry.pw_gid, entry.pw_dir)
