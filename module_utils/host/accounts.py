"""User accounts, and doing things as one of them."""

from __future__ import annotations

import fcntl
import os
import pwd
import stat
import termios
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypedDict

from ..errors import BadSetting, StatedbError
from ..next_step import step
from . import files, mounts, routes

BECOME_ROOT = step(
    "Log in as a user with sudo, and add {ask_become_pass} if it asks for a password.",
    otherwise=step("Run this with sudo."),
)


class NeedsRoot(StatedbError):
    """The call failed because it was not made as root."""

    code = "needs_root"

    def __init__(self, cause: str) -> None:
        super().__init__(cause, BECOME_ROOT)


_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class SpawnOptions(TypedDict, total=False):
    env: dict[str, str]
    cwd: str
    user: int
    group: int
    extra_groups: list[int]
    preexec_fn: Callable[[], None]


class Account(NamedTuple):
    name: str
    uid: int
    gid: int
    home: str
    passages: tuple[mounts.Passage, ...] = ()  # bind mounts to folders that this user cannot otherwise reach

    @property
    def has_entry(self) -> bool:
        return self.name != str(self.uid)

    @property
    def needs_switch(self) -> bool:
        return is_root() and self.uid != 0

    def expand(self, path: str) -> str:
        """Expands `~` to this account's home, whoever runs the program."""
        return self.home + path[1:] if path == "~" or path.startswith("~/") else os.path.expanduser(path)

    def may_write(self, folder: str) -> bool:
        with self.acting():
            return os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK, effective_ids=True)

    def may_make(self, folder: str) -> bool:
        """True if this account can write the folder, or can create it, without root's help."""
        existing = next(each for each in (folder, *map(str, Path(folder).parents)) if os.path.lexists(each))
        return self.may_write(existing)

    def give_folder(self, folder: str) -> bool:
        """Has root make a folder for this account, but only in a place where no other user could have laid a link."""
        if not (self.needs_switch and is_roots_alone(folder)):
            return False
        mask = os.umask(0o022)
        try:
            os.makedirs(folder, mode=0o700, exist_ok=True)
        finally:
            os.umask(mask)
        os.chown(folder, self.uid, self.gid)
        return True

    def take_over(self, folder: str) -> None:
        """Has root give this account what the folder's owner has in it. No link is followed, and the folder itself
        comes last, so that the next run finishes one that was killed."""
        former = os.lstat(folder).st_uid
        for _, folders, names, above in os.fwalk(folder, topdown=False):
            for name in (*names, *folders):
                with files.closing(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=above)) as fd:
                    status = os.fstat(fd)
                    if status.st_uid == former and not stat.S_ISLNK(status.st_mode):
                        os.chown(f"/proc/self/fd/{fd}", self.uid, self.gid)
        os.chown(folder, self.uid, self.gid, follow_symlinks=False)

    def reaching(self, folder: str) -> Account:
        """Returns this account, with a passage to `folder` if a parent folder blocks it. Only root can add one."""
        if not self.needs_switch or (os.path.lexists(folder) and not os.path.isdir(folder)):
            return self
        above = [str(each) for each in reversed(Path(folder).parents) if os.path.isdir(each)]
        with self._replace(passages=()).acting():
            closed = next((each for each in above if not os.access(each, os.X_OK, effective_ids=True)), None)
        return self._replace(passages=(*self.passages, mounts.Passage(closed, folder))) if closed else self

    def spawn_options(self, **variables: str) -> SpawnOptions:
        """Returns `subprocess` arguments that start a program as this account, without root's groups or environment."""
        is_acting = not os.getuid() and os.geteuid() == self.uid != 0
        if not (self.needs_switch or is_acting):
            # An SSH command reads no shell profile, so PATH lacks the folder of Hermes' launcher.
            path = f"{os.environ.get('PATH', _PATH)}:{self.home}/.local/bin"
            return {"env": {**os.environ, "PATH": path, **variables}, "cwd": "/"}
        identity = {"HOME": self.home, "USER": self.name, "LOGNAME": self.name}
        environment = {**identity, "LANG": "C.UTF-8", "PATH": f"{self.home}/.local/bin:{_PATH}", **variables}
        options: SpawnOptions = {"env": environment, "cwd": "/", "user": self.uid, "group": self.gid}
        # Inside `acting` the groups are set already, but the real uid is still root's, and a program could take it.
        if not is_acting:
            options["extra_groups"] = os.getgrouplist(self.name, self.gid)
        if _has_terminal():
            options["preexec_fn"] = _leave_terminal
        return options

    @contextmanager
    def acting(self) -> Iterator[None]:
        """Accesses files with this account's rights, so that the user's symlinks cannot redirect root."""
        if not self.needs_switch:
            yield
            return
        groups, gid = os.getgroups(), os.getegid()
        with mounts.through(self.passages):
            try:
                os.setgroups(os.getgrouplist(self.name, self.gid))
                os.setegid(self.gid)
                os.seteuid(self.uid)
                yield
            finally:
                os.seteuid(0)
                os.setegid(gid)
                os.setgroups(groups)


def is_root() -> bool:
    return os.geteuid() == 0


def is_roots_alone(path: str) -> bool:
    """True if only root can have put anything at this path, or can do so later. The path need not exist yet."""
    return not routes.to(path).users


def is_roots_or_operators(path: str) -> bool:
    """Like `is_roots_alone`, but also trusts the user who became root with sudo, and so runs all of this anyway."""
    operator = os.environ.get("SUDO_UID", "")
    return routes.to(path).users <= ({int(operator)} if operator.isdecimal() else set())


def by_uid(uid: int, gid: int | None = None) -> Account:
    try:
        return _account(pwd.getpwuid(uid))
    except KeyError:
        # The owner of a container's volume often has no passwd entry on the host.
        return Account(str(uid), uid, uid if gid is None else gid, "/")


def by_name(name: str) -> Account:
    try:
        return _account(pwd.getpwnam(name))
    except KeyError:
        if name.isdecimal():
            return by_uid(int(name))
        correct = step("Correct {hermes_user}.", otherwise=step("Check the name with `getent passwd`."))
        raise BadSetting(f"There is no user {name!r} on this host.", correct) from None


def current() -> Account:
    return by_uid(os.geteuid(), os.getegid())


def everyone() -> list[Account]:
    return [_account(entry) for entry in pwd.getpwall()]


def _has_terminal() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0):
        return True
    return False


def _leave_terminal() -> None:
    """A program could otherwise type into root's shell. Unlike a new session, this lets Ctrl-C still reach it."""
    with suppress(OSError):
        fd = os.open("/dev/tty", os.O_RDONLY)
        fcntl.ioctl(fd, termios.TIOCNOTTY)
        os.close(fd)


def _account(entry: pwd.struct_passwd) -> Account:
    return Account(entry.pw_name, entry.pw_uid, entry.pw_gid, entry.pw_dir)
