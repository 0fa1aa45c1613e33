"""Follows a path as the kernel does, and says which users decide where it leads."""

from __future__ import annotations

import errno
import grp
import os
import pwd
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from . import files

ANYONE = -1  # stands for the unknown users of a folder that is open to a group, to an ACL or to all

_MOST_LINKS = 40
_NO_SHELLS = ("nologin", "false", "sync", "shutdown", "halt")


class Link(NamedTuple):
    path: str
    uid: int  # who laid it


class Route(NamedTuple):
    end: str  # the path without links
    users: set[int]  # all but root who own something on the way, or could replace it
    links: list[Link]  # the links on the way, except root's own


def to(path: str) -> Route:
    """The path need not exist. Whatever cannot be examined counts as open to anyone."""
    users, links = set[int](), list[Link]()
    here, followed = "/", 0
    ahead = (path if os.path.isabs(path) else os.path.join(os.getcwd(), path)).split("/")
    while ahead:
        name = ahead.pop(0)
        if name in ("", ".", ".."):
            here = os.path.normpath(os.path.join(here, name))
            continue
        place = os.path.join(here, name)
        try:
            folder, entry = files.status_of(here, follow=False), files.status_of(place, follow=False)
            target = os.readlink(place) if entry and stat.S_ISLNK(entry.st_mode) else None
        except OSError:
            users.add(ANYONE)
            here = place
            continue
        deciders = [each.st_uid for each in (entry, folder) if each and each.st_uid]
        # In a sticky folder such as /tmp, nobody can replace another's entry.
        if folder and _is_open(here, folder) and not (entry and folder.st_mode & stat.S_ISVTX):
            deciders.append(ANYONE)
        users.update(deciders)
        if target and entry and entry.st_uid:
            links.append(Link(place, entry.st_uid))
        if target and followed < _MOST_LINKS:
            followed += 1
            here, ahead = "/" if os.path.isabs(target) else here, target.split("/") + ahead
        else:
            here = place
    try:
        last = files.status_of(here, follow=False)
        if last and _is_open(here, last):
            users.add(ANYONE)
    except OSError:
        users.add(ANYONE)
    return Route(here, users, links)


@contextmanager
def pinned(path: str) -> Iterator[str]:
    """Yields a name for the file at a path without links. It stays that file, whatever is renamed or linked later."""
    fd = os.open("/", os.O_PATH)
    try:
        for name in filter(None, os.path.abspath(path).split("/")):
            above, fd = fd, os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=fd)
            os.close(above)
            if stat.S_ISLNK(os.fstat(fd).st_mode):
                raise OSError(errno.ELOOP, "A link is in the way, which root does not follow", path)
        yield f"/proc/self/fd/{fd}"
    finally:
        os.close(fd)


def _is_open(path: str, status: os.stat_result) -> bool:
    """With an ACL, the group's bits are its mask, so they cover the ACL's users too. A link's bits mean nothing."""
    if stat.S_ISLNK(status.st_mode) or not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        return False
    return bool(status.st_mode & stat.S_IWOTH or status.st_gid) or _may_have_an_acl(path) or _others_in_roots_group()


def _may_have_an_acl(path: str) -> bool:
    try:
        return "system.posix_acl_access" in os.listxattr(path)
    except (OSError, AttributeError):
        return True


@cache
def _others_in_roots_group() -> bool:
    """conda, for one, installs files that this group may write. Accounts without a shell, as RHEL has, do not count."""
    members = {name for group in grp.getgrall() if not group.gr_gid for name in group.gr_mem}
    users = (each for each in pwd.getpwall() if each.pw_uid and (not each.pw_gid or each.pw_name in members))
    return any(os.path.basename(each.pw_shell) not in _NO_SHELLS for each in users)
