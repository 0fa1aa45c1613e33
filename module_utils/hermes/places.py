"""Where statedb keeps a store's backups and incident folders: outside the home, in a place that lasts as long."""

from __future__ import annotations

import errno
import hashlib
import os
import re
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from ..errors import StatedbError
from ..host import accounts, containers, disk, files, mounts
from ..host.accounts import Account
from . import databases, homes, identity
from .homes import BESIDE, INCIDENTS, SNAPSHOTS

ON_THE_HOST = "/var/lib/statedb"
MOVED = "moved-"  # with a number: a folder from the home that found its place taken

DATABASES = "databases"

_USUAL = ".hermes"
_OF_DATABASES = re.compile(rf"{DATABASES}-[0-9a-f]{{16}}")
_MOVED = re.compile(rf"{MOVED}(\d+)")


class Location(NamedTuple):
    top: str | None  # has a folder for each profile of the home. None if no place outside the home will do
    others: list[str]  # like `top`, and no longer written to
    name: str  # of the profile's folder in each of these

    def folders(self, kind: str) -> list[str]:
        return [os.path.join(each, self.name, kind) for each in (self.top, *self.others) if each]


def locate(folder: str, name: str, account: Account) -> Location:
    """Only reads. A place that exists wins over one that could be made, so root and the user agree once either has
    written something."""
    home = homes.split_profile(folder)[0]
    is_of_hermes = name == homes.STORE or _USUAL in Path(folder).parts or homes.is_home(home)
    top, *others = (_tops(home, account) if is_of_hermes else []) or [""]
    with account.acting():
        return Location(top or None, others, identity.resolve(folder, top or None)["folder"])


def profiles(home: str, account: Account) -> dict[str, str]:
    """Like `homes.profiles`, but also has those that were lost when the whole home was deleted."""
    tops = _existing(home, account) if homes.split_profile(home)[0] == home else []
    with account.acting():
        lost = identity.lost(home, tops[0]) if tops else []
        return {**homes.profiles(home), **{name: os.path.join(home, "profiles", name) for name in lost}}


def keeper(folder: str) -> Account | None:
    """Returns the user who keeps backups of this folder's home, which may be gone."""
    parent, name = _beside(homes.split_profile(folder)[0])
    holders = [BESIDE]
    with suppress(OSError):
        holders += [] if os.path.lexists(folder) else [each for each in os.listdir(parent) if each.startswith(BESIDE)]
    tops = [(os.path.join(parent, each), os.path.join(parent, each, name)) for each in holders]
    on_the_host = _on_the_host(homes.split_profile(folder)[0])
    for entry, top in (*tops, (on_the_host, on_the_host)):
        with suppress(OSError):
            if os.path.isdir(top):
                status = os.lstat(entry)
                return accounts.by_uid(status.st_uid, status.st_gid)
    return None


def was_home(folder: str) -> bool:
    """True for a home that has backups, whatever is left of it, and for a profile that was lost with its home."""
    account, home = keeper(folder), homes.split_profile(folder)[0]
    return bool(account and (home == folder or folder in profiles(home, account).values()))


def of_deleted_profile(folder: str) -> str | None:
    """Returns the snapshot folder of the last profile that was deleted from this path, if none has taken its place."""
    home, name = homes.split_profile(folder)
    account = keeper(folder) if home != folder and not files.may_exist(folder) else None
    if not account:
        return None
    tops = _existing(home, account)[:1]
    with account.acting():
        records = ((top, *each) for top in tops for each in identity.deleted(home, top).items())
        found = [os.path.join(top, key, SNAPSHOTS) for top, key, each in records if each["names"][-1] == name]
        return max(filter(os.path.isdir, found), key=os.path.getmtime, default=None)


def make_top(top: str, account: Account) -> None:
    if os.path.dirname(top) == ON_THE_HOST:
        _make_on_the_host(top, account)
        return
    with account.acting():
        files.make_folder(os.path.dirname(top))
        # In a folder such as /tmp, another user may have taken the name since it was chosen.
        if not _is_own(os.path.dirname(top), account):
            raise StatedbError(f"{os.path.dirname(top)} is another user's. Run this again.", code="permission_denied")
        files.make_folder(top)


def make_home(folder: str, account: Account) -> None:
    """Makes a home or a profile that was deleted. Root makes it only where no user could have laid a link."""
    home = homes.split_profile(folder)[0]
    if not (os.path.lexists(home) or account.may_make(home) or account.give_folder(home)):
        raise StatedbError(
            f"{home} is gone, and {account.name} cannot make it. Make it for that user, then run this again.",
            code="permission_denied",
        )
    with account.acting():
        files.make_folder(folder)


def moved_into(folder: str) -> list[str]:
    """Returns the folders that were moved into this one, the last first."""
    with suppress(OSError):  # whoever reads the folder itself says why that fails
        numbers = (int(match[1]) for match in map(_MOVED.fullmatch, os.listdir(folder)) if match)
        return [os.path.join(folder, f"{MOVED}{number}") for number in sorted(numbers, reverse=True)]
    return []


def split_database(path: str) -> tuple[str, str] | None:
    """Returns the profile that has this other database, and its path within that. None if it is no profile's."""
    above = list(Path(path).parents)
    # A plugin may call its own database state.db, which would mark its folder as a home.
    of_plugins = [each.parent for each in above if each.name in databases.PLUGIN_FOLDERS and _is_marked(each.parent)]
    if os.path.basename(path) == homes.STORE and not of_plugins:
        return None
    for folder in map(str, filter(_is_marked, of_plugins or above)):
        name = os.path.relpath(path, folder)
        return (folder, name) if databases.is_protected(name) else None
    # A plugin's folder can have a config.yaml too, so this mark counts only where there is no better one.
    folder, name = os.path.split(path)
    return (folder, name) if homes.is_home(folder) and databases.is_protected(name) else None


def _is_marked(folder: Path) -> bool:
    home = homes.split_profile(str(folder))[0]
    is_plain = os.path.basename(home) == _USUAL or os.path.lexists(folder / homes.STORE)
    return is_plain or (home != str(folder) and homes.is_home(home)) or was_home(os.path.realpath(folder))


def of_databases(snapshots: str, folder: str, kept_as: str, *, is_usual: bool) -> str:
    """Returns the folder in `snapshots` that has one for each of a profile's other databases. A folder that the
    operator has named can serve several profiles."""
    is_its_own = is_usual or _lies_with_a_profile(snapshots)
    suffix = "" if is_its_own else "-" + _digest(f"{homes.split_profile(folder)[0]} {kept_as}")
    return os.path.join(snapshots, DATABASES + suffix)


def database_kept_in(folder: str) -> str | None:
    """If this is the folder for the backups of one of a profile's other databases, returns that database's name."""
    above, name = os.path.split(folder)
    snapshots, kind = os.path.split(above)
    # An operator may have a folder named databases too.
    is_ours = kind == DATABASES and (_is_usual_name(snapshots) or _lies_with_a_profile(snapshots))
    return os.fsdecode(unquote_to_bytes(name)) if is_ours or _OF_DATABASES.fullmatch(kind) else None


def _is_usual_name(snapshots: str) -> bool:
    return os.path.basename(snapshots) == SNAPSHOTS or bool(_MOVED.fullmatch(os.path.basename(snapshots)))


def _lies_with_a_profile(snapshots: str) -> bool:
    return os.path.isfile(os.path.join(os.path.dirname(snapshots), identity.RECORD))


def is_of(recorded: str, path: str, folder: str) -> bool:
    """Whether the path that a copy in `folder` has recorded means the store that is now at `path`."""
    if recorded == path:
        return True
    (was_in, was_named), (is_in, name) = os.path.split(recorded), os.path.split(path)
    if kept := database_kept_in(folder):
        return was_named == name or os.path.basename(kept) in (was_named, name)
    if was_named != name:
        return False
    if split := split_database(path):
        if not recorded.endswith("/" + split[1]) or (split_database(recorded) or split)[1] != split[1]:
            return False
        was_in, is_in = recorded.removesuffix("/" + split[1]), split[0]
    (old_home, old_profile), (home, profile) = homes.split_profile(was_in), homes.split_profile(is_in)
    kept_in = os.path.dirname(folder) if _MOVED.fullmatch(os.path.basename(folder)) else folder
    kept_in = os.path.dirname(kept_in) if os.path.basename(kept_in) in (SNAPSHOTS, INCIDENTS) else kept_in
    top, is_in_the_home = os.path.dirname(kept_in), kept_in == is_in
    is_its_top = top == _on_the_host(home) or _beside(home) == (str(Path(top).parent.parent), os.path.basename(top))
    known = identity.resolve(is_in, top if is_its_top else None)
    if not is_in_the_home and os.path.basename(kept_in) != known["folder"]:
        return False
    if old_home == home and old_profile in known["names"]:
        return True
    # A folder that the operator has named can have the copies of other homes too.
    if not (is_in_the_home or is_its_top):
        return False
    # Earlier releases kept the copies in the home, where a clone of the default profile got them too.
    has_moved = not os.path.lexists(was_in) and (old_home == was_in) == (profile == homes.DEFAULT_PROFILE)
    return has_moved or (is_its_top and was_in in identity.former_folders(kept_in))


def _tops(home: str, account: Account) -> list[str]:
    if existing := _existing(home, account):
        return existing
    parent = _beside(home)[0]
    if not (containers.is_on_a_volume(home) or account.passages) and _may_hold(parent, account):
        free = (top for top in _candidates(home, account) if _is_free(os.path.dirname(top), account))
        if (top := next(free, None)) and _lasts(parent, home):
            return [top]
    # The real uid is root's also while it acts as the user.
    may_make = not os.getuid() and os.access(disk.nearest(ON_THE_HOST), os.W_OK)
    lasts = containers.is_on_a_volume(home) or _lasts(ON_THE_HOST, home)
    top = _on_the_host(home)
    return [top] if may_make and lasts and accounts.is_roots_alone(top) else []


def _existing(home: str, account: Account) -> list[str]:
    beside = [] if account.passages else _candidates(home, account)
    found = [top for top in beside if _is_own(os.path.dirname(top), account) and files.may_exist(top)]
    top = _on_the_host(home)
    with suppress(OSError):
        # A container's home changes hands with its uid, and its backups follow. Root takes over no user's folder.
        if os.lstat(top).st_uid == account.uid or os.lstat(home).st_uid == account.uid != 0:
            found.append(top)
    return found


def _candidates(home: str, account: Account) -> list[str]:
    """Where several users have their homes in one folder, only the first gets the plain name."""
    parent, name = _beside(home)
    return [os.path.join(parent, each, name) for each in (BESIDE, f"{BESIDE}-{account.uid}")]


def _beside(home: str) -> tuple[str, str]:
    """Returns the folder that the home lies in, and a name for the home. Hermes backs up all that is below ~/.hermes,
    so a home in there counts as lying beside it."""
    outer = next((each for each in reversed(Path(home).parents) if each.name == _USUAL), None)
    parent, name = os.path.split(home)
    if outer:
        return str(outer.parent), f"home-{name}-{_digest(os.path.relpath(home, outer))}"
    return parent, "hermes" if name == _USUAL else f"home-{name}"


def _on_the_host(home: str) -> str:
    """The last part of a named volume's path is the same for all of them."""
    name = os.path.basename(home.removesuffix("/_data")).lstrip(".")
    return os.path.join(ON_THE_HOST, f"{name}-{_digest(home)}")


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def _is_own(entry: str, account: Account) -> bool:
    """In the user's own folder, one of root's is a mistake to be mended, and no reason to begin anew elsewhere."""
    try:
        status, above = os.lstat(entry), os.lstat(os.path.dirname(entry))
    except OSError as error:
        return error.errno == errno.EIO  # whoever reads the backups then says so
    is_theirs = status.st_uid == account.uid or (not status.st_uid and above.st_uid == account.uid)
    return is_theirs and not stat.S_ISREG(status.st_mode) and bool(account.uid or _is_safe_for_root(above))


def _is_free(entry: str, account: Account) -> bool:
    return not os.path.lexists(entry) or _is_own(entry, account)


def _may_hold(parent: str, account: Account) -> bool:
    return parent != "/" and account.may_write(parent) and bool(account.uid or _is_safe_for_root(os.stat(parent)))


def _is_safe_for_root(folder: os.stat_result) -> bool:
    is_open = folder.st_mode & stat.S_IWOTH or (folder.st_mode & stat.S_IWGRP and folder.st_gid)
    return not folder.st_uid and (not is_open or bool(folder.st_mode & stat.S_ISVTX))


def _lasts(folder: str, home: str) -> bool:
    return not mounts.is_passing(folder) or mounts.is_passing(home)


def _make_on_the_host(top: str, account: Account) -> None:
    status = files.status_of(top, follow=False)
    if not status:
        if not os.path.isdir(ON_THE_HOST):
            files.make_folder(ON_THE_HOST)
            os.chmod(ON_THE_HOST, 0o755)
        if not account.give_folder(top):
            files.make_folder(top)
        files.sync(ON_THE_HOST)
    elif status.st_uid != account.uid and account.needs_switch:
        account.take_over(top)
