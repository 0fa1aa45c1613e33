"""Repairs the owner and mode of the store's files. Root does this in a user's folder, so it follows no symlinks."""

from __future__ import annotations

import os
import shlex
import stat
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from ..errors import StatedbError
from ..hermes import discovery, homes, repair_locks
from ..hermes.store import Store
from ..host import accounts
from ..sqlitefile.pages import SIDECARS


def mend(store: Store, named_home: str | None, *, dry_run: bool) -> list[str]:
    """Returns the changes. Nothing is changed unless all of them can be made."""
    with ExitStack() as stack:
        wrong = [(path, fd) for path, fd in _concerned(store, named_home, stack) if _fault(store, path, os.fstat(fd))]
        changes = [_describe(store, path, os.fstat(fd)) for path, fd in wrong]
        if any(os.fstatvfs(fd).f_flag & os.ST_RDONLY for _, fd in wrong) or not wrong:
            raise StatedbError(
                f"{store.account.name} cannot write {store.path}, and no owner or mode is to blame. "
                "Look for a read-only mount, an ACL or `chattr +i`, then run this again.",
                code="mend_by_hand",
            )
        if not accounts.is_root() and any(os.fstat(fd).st_uid != store.account.uid for _, fd in wrong):
            raise accounts.NeedsRoot(f"Only root can make these changes: {'; '.join(changes)}.")
        if not dry_run:
            for _, fd in wrong:
                status, itself = os.fstat(fd), f"/proc/self/fd/{fd}"
                if status.st_uid != store.account.uid:
                    os.chown(itself, store.account.uid, store.account.gid)
                os.chmod(itself, _wanted_mode(status))
    return changes


def _concerned(store: Store, named_home: str | None, stack: ExitStack) -> Iterator[tuple[str, int]]:
    """Yields the folders from the home down to the store, the store's files, and our own folders and files."""

    def enter(parent: int | None, name: str) -> int:
        fd = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)
        stack.callback(os.close, fd)
        return fd

    home, (folder, name) = homes.split_profile(store.folder)[0], os.path.split(store.path)
    if os.path.commonpath([home, folder]) != home:
        raise _by_hand(store, f"{store.path} is reached through a link that leaves the Hermes home")
    is_theirs, path, fd = _is_vouched_for(home, store, named_home), "/", enter(None, "/")
    pending = []
    for part in folder.split("/")[1:]:
        if path == os.path.dirname(home) and os.fstat(fd).st_uid == store.account.uid:
            pending.append((path, fd, homes.BESIDE))
        path, fd = os.path.join(path, part), enter(fd, part)
        status = os.fstat(fd)
        is_theirs |= status.st_uid == store.account.uid
        if not stat.S_ISDIR(status.st_mode) or (len(path) >= len(home) and not is_theirs):
            raise _by_hand(store, f"Nothing but a link says that {path} is {store.account.name}'s")
        if len(path) >= len(home):
            yield path, fd
    for entry in (name + suffix for suffix in ("", *SIDECARS, *repair_locks.SUFFIXES)):
        with suppress(FileNotFoundError):
            file = enter(fd, entry)
            status = os.fstat(file)
            if not stat.S_ISREG(status.st_mode) or (status.st_nlink > 1 and status.st_uid != store.account.uid):
                raise _by_hand(store, f"{os.path.join(folder, entry)} is a link")
            yield os.path.join(folder, entry), file
    pending += [(folder, fd, each) for each in (homes.INCIDENTS, homes.SNAPSHOTS)]
    while pending:
        above, parent, entry = pending.pop()
        with suppress(FileNotFoundError, PermissionError):
            path, inner = os.path.join(above, entry), enter(parent, entry)
            status = os.fstat(inner)
            if status.st_uid != store.account.uid and stat.S_ISDIR(status.st_mode):
                yield path, inner
                pending += [(path, inner, each) for each in os.listdir(f"/proc/self/fd/{inner}")]
            elif status.st_uid != store.account.uid and stat.S_ISREG(status.st_mode) and status.st_nlink == 1:
                yield path, inner


def _is_vouched_for(home: str, store: Store, named_home: str | None) -> bool:
    named = named_home and homes.split_profile(os.path.normpath(store.account.expand(named_home.strip())))[0]
    runs_as = discovery.who_runs_them([home]).get(home)
    return named == home or bool(runs_as and runs_as.uid == store.account.uid)


def _fault(store: Store, path: str, status: os.stat_result) -> bool:
    with store.account.acting():
        reachable = os.access(os.path.dirname(path), os.X_OK, effective_ids=True)
        wanted = os.R_OK | os.W_OK | (os.X_OK if stat.S_ISDIR(status.st_mode) else 0)
        allowed = reachable and os.access(path, wanted, effective_ids=True)
    return not allowed and (status.st_uid != store.account.uid or _wanted_mode(status) != stat.S_IMODE(status.st_mode))


def _wanted_mode(status: os.stat_result) -> int:
    if stat.S_ISDIR(status.st_mode):
        return stat.S_IMODE(status.st_mode) | 0o700
    return status.st_mode & 0o777 | 0o600


def _describe(store: Store, path: str, status: os.stat_result) -> str:
    mode, wanted = stat.S_IMODE(status.st_mode), _wanted_mode(status)
    parts = []
    if status.st_uid != store.account.uid:
        parts.append(f"owner {accounts.by_uid(status.st_uid).name} to {store.account.name}")
    if mode != wanted:
        parts.append(f"mode {mode:04o} to {wanted:04o}")
    return f"{path}: {', '.join(parts)}"


def _by_hand(store: Store, cause: str) -> StatedbError:
    command = shlex.join(["chown", f"{store.account.uid}:{store.account.gid}", os.path.dirname(store.path), store.path])
    return StatedbError(
        f"{cause}, so no owner was changed. If that is the real store, run `{command}`, then this again.",
        code="mend_by_hand",
    )
