"""Readies the place for a store's backups, and moves there what lies in the home.

A folder moves whole, by one rename. Across mounts it is copied to a draft, which gets its name once it has been flushed
and compared. Only then does the source lose its own. So each copy is under one of its two names at every moment.
"""

from __future__ import annotations

import errno
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial

from ..catalog.increments import chains
from ..catalog.snapshots import manifests
from ..errors import Busy, StatedbError, explain
from ..hermes import homes, identity, places
from ..hermes.store import Store
from ..host import disk, files, locks

_OFFSITE = "offsite"
_JOURNAL, _LOCK, _ENDED = "journal.json", ".lock", "end"
_DRAFT, _UNREADABLE = ".moving.partial", ".unreadable"
_SPENT = disk.SCRATCH_PREFIX + "moved"
_PATIENCE = 2.0
_PAUSE = 3600  # before a folder with a bad sector is read again

Tree = dict[str, os.stat_result]


def make_ready(store: Store) -> None:
    """Call this before a backup is written, and before the present ones are read for that."""
    try:
        make_place(store)
    except (StatedbError, OSError):
        if not store.named_snapshots:
            raise
    else:
        move_out(store)
    with store.account.acting():
        require_no_file(store.snapshots)
        files.make_folder(store.snapshots)


def require_no_file(folder: str) -> None:
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise StatedbError(f"{folder} is a file. Name a folder for the snapshots.", code="bad_path")


def make_place(store: Store) -> None:
    """Makes the folder of the store's home, and notes which folder in it is this profile's."""
    store.locate_again()
    top = store.location.top
    if top:
        places.make_top(top, store.account)
    # A home whose disk is full still gets its backups.
    with store.account.acting(), suppress(OSError):
        if files.is_folder(store.folder):
            identity.claim(store.folder, top)


def left_in_the_home(store: Store) -> list[str]:
    """Returns the folders that are to be moved."""
    if not store.location.top:
        return []
    snapshots, incidents = store.in_the_home(homes.SNAPSHOTS), store.in_the_home(homes.INCIDENTS)
    with store.account.acting():
        is_due = os.path.isdir(snapshots) and snapshots != store.snapshots and not _is_anothers(snapshots)
        return [snapshots] * is_due + [incidents] * os.path.isdir(incidents)


def move_out(store: Store, *, is_locked: bool = False, insist: bool = False, only: str = "") -> list[str]:
    """Returns why a folder stays for now. It is still read there. `is_locked`: the caller has the store's lock.
    `insist` also tries a folder that could not be read a short while ago. `only` is the name of one folder."""
    problems = []
    sources = [each for each in left_in_the_home(store) if each.endswith(only)]
    with store.account.acting():
        for folder in {store.folder, os.path.dirname(store.path)}:
            shutil.rmtree(os.path.join(folder, _SPENT), ignore_errors=True)
    for source in sources:
        kind = os.path.basename(source)
        move = _move_snapshots if kind == homes.SNAPSHOTS else _move_incidents
        target, others = store.location.folders(kind)[0], store.incident_folders
        try:
            places.make_top(os.path.dirname(os.path.dirname(target)), store.account)
            with store.account.acting(), ExitStack() as stack:
                if not is_locked:
                    _lock(os.path.dirname(store.path), stack, shared=True)
                _require_no_open_incident(others)
                if _lock(source, stack):
                    move(source, target, stack, partial(_move, home=os.path.dirname(source), insist=insist))
        except (StatedbError, OSError) as error:
            problems.append(f"{source} could not be moved to {target}. {explain(error)}")
    return problems


def _is_anothers(folder: str) -> bool:
    """Another job that goes on writing there must be able to rotate its files, or they would pile up."""
    with suppress(OSError):
        names = os.listdir(folder)
        is_ours = (name in (chains.FOLDER, _OFFSITE) or name.endswith(manifests.SUFFIX) for name in names)
        return bool(names) and not any(is_ours)
    return False


def _lock(folder: str, stack: ExitStack, *, shared: bool = False) -> bool:
    """Returns False if the folder is gone, as when another run has moved it meanwhile."""
    try:
        fd = stack.enter_context(files.opened_folder(folder))
    except (FileNotFoundError, NotADirectoryError):
        return False
    if not locks.acquire(fd, 0 if shared else _PATIENCE, shared=shared):
        raise Busy(f"Another run is using {folder}.", code="other_run")
    return files.identity(folder) == (os.fstat(fd).st_dev, os.fstat(fd).st_ino)


def _require_no_open_incident(folders: list[str]) -> None:
    """Its journal names the copies that it works from. Of two with one name, the first counts."""
    incidents = {name: os.path.join(each, name) for each in reversed(folders) for name in files.names_in(each)}
    for incident in incidents.values():
        if _state(incident) not in (None, _ENDED):
            raise Busy(f"The recovery in {incident} has not ended.", code="other_run")


def _state(incident: str) -> object:
    return files.read_json(os.path.join(incident, _JOURNAL)).get("state")


def _move_snapshots(source: str, target: str, stack: ExitStack, move: Callable[[str, str], None]) -> None:
    names = os.listdir(source)
    scratch = [name for name in names if name.startswith(disk.SCRATCH_PREFIX)]
    for name in (chains.FOLDER, _OFFSITE, *scratch):
        _lock(os.path.join(source, name), stack)
    # The target has its own account of what was sent off the host.
    for name in (*scratch, *([_OFFSITE] if files.names_in(target) else [])):
        shutil.rmtree(os.path.join(source, name), ignore_errors=True)
    if os.listdir(source) or os.path.islink(source):
        move(source, target)
    else:
        os.rmdir(source)


def _move_incidents(source: str, target: str, _: ExitStack, move: Callable[[str, str], None]) -> None:
    """One that cannot be moved does not hold up the others."""
    failures: list[Exception] = []
    for name in files.names_in(source):
        incident = os.path.join(source, name)
        try:
            if name == _LOCK:
                continue
            if not _state(incident) and files.exists(os.path.join(incident, _JOURNAL)):
                raise StatedbError(f"The journal in {incident} cannot be read.", code="record_unreadable")
            move(incident, os.path.join(target, name))
        except (StatedbError, OSError) as error:
            failures.append(error)
    if failures:
        raise failures[0]
    if locks.is_held(os.path.join(source, _LOCK)) and not files.exists(os.path.join(target, _LOCK)):
        return
    files.remove(os.path.join(source, _LOCK))
    (os.unlink if os.path.islink(source) else os.rmdir)(source)


def _move(source: str, target: str, *, home: str, insist: bool) -> None:
    """Never merges. If the target is taken, the source becomes a folder in it."""
    if os.path.ismount(source):
        raise StatedbError("It is a mount point. Mount it in the new place.", code="bad_path")
    parent = os.path.dirname(target)
    files.make_folder(parent)
    shutil.rmtree(os.path.join(parent, _DRAFT), ignore_errors=True)
    earlier = places.moved_into(target)
    is_taken = bool(files.names_in(target)) or os.path.islink(target) or os.path.isfile(target)
    if is_taken and (same := next((each for each in (*earlier, target) if _has_all(each, source)), None)):
        files.sync(os.path.dirname(same))
        _remove(source, home)
        return
    if is_taken:
        last = int(earlier[0].rpartition(places.MOVED)[2]) if earlier else 0
        target = os.path.join(target, f"{places.MOVED}{last + 1}")
    if os.path.islink(source):
        # The files are outside the home already, and stay on the disk that the operator chose.
        with suppress(FileNotFoundError):
            os.rmdir(target)
        os.symlink(os.path.realpath(source), target)
        files.sync(os.path.dirname(target))
        os.unlink(source)
        return
    try:
        files.rename(source, target)
        files.sync(os.path.dirname(source))
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _copy_across(source, target, parent, insist)
        _remove(source, home)


def _copy_across(source: str, target: str, parent: str, insist: bool) -> None:
    tree, draft = _tree(source), os.path.join(parent, _DRAFT)
    disk.require(parent, sum(each.st_size for each in tree.values()), "the move out of the home")
    sums = _read_whole(source, tree, os.path.join(parent, _UNREADABLE), insist)
    try:
        files.make_folder(draft)
        copy = os.path.join(draft, "copy")
        for name, status in tree.items():
            _copy_entry(source + name, copy + name, status)
        for name in (name for name, status in tree.items() if not stat.S_ISLNK(status.st_mode)):
            files.sync(copy + name)
        is_unchanged = _stamps(tree) == _stamps(_tree(source))
        if not is_unchanged or any(_content(copy + name, status) != sums[name] for name, status in tree.items()):
            raise StatedbError("It changed meanwhile, or its copy differs.", code="bad_write")
        files.rename(copy, target)
        os.rmdir(draft)  # if this fails, the source stays, and so the next run clears up
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _read_whole(source: str, tree: Tree, note: str, insist: bool) -> dict[str, str]:
    """The job comes every minute, and must not wear out a failing disk."""
    failed = files.status_of(note)
    if failed and not insist and abs(time.time() - failed.st_mtime) < _PAUSE:
        raise StatedbError("It could not all be read a short while ago.", code="io_error")
    try:
        sums = {name: _content(source + name, status) for name, status in tree.items()}
    except (StatedbError, OSError):
        files.create(note).close()
        raise
    if failed:
        files.remove(note)
    return sums


def _copy_entry(source: str, target: str, status: os.stat_result) -> None:
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), target)
    elif stat.S_ISDIR(status.st_mode):
        os.mkdir(target, 0o700)
    else:
        files.copy(source, target)
        os.chmod(target, status.st_mode & 0o700 | 0o600)
        # The age of a copy without a manifest is that of its file.
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


def _tree(top: str) -> Tree:
    """Returns each entry by what follows `top` in its path, a folder before its contents."""

    def walk(name: str) -> Iterator[tuple[str, os.stat_result]]:
        status = os.lstat(top + name)
        yield name, status
        for each in sorted(os.listdir(top + name)) if stat.S_ISDIR(status.st_mode) else ():
            yield from walk(f"{name}/{each}")

    return dict(walk(""))


def _stamps(tree: Tree) -> dict[str, tuple[int, int]]:
    return {name: (status.st_size, status.st_mtime_ns) for name, status in tree.items()}


def _content(path: str, status: os.stat_result) -> str:
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(path)
    if not (stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode)):
        raise StatedbError(f"{path} is neither a file nor a folder. Remove it.", code="bad_path")
    return "" if stat.S_ISDIR(status.st_mode) else files.sha256(path)


def _has_all(target: str, source: str) -> bool:
    if os.path.islink(source):
        return os.path.realpath(source) == os.path.realpath(target)
    # A link back into the home is no copy.
    if os.path.realpath(source) == os.path.realpath(target):
        raise StatedbError(f"{target} is a link to it. Remove that link.", code="bad_path")
    target = os.path.realpath(target)
    pairs = [(name, ours, files.status_of(target + name, follow=False)) for name, ours in _tree(source).items()]
    for _, ours, theirs in pairs:
        is_alike = theirs and stat.S_IFMT(ours.st_mode) == stat.S_IFMT(theirs.st_mode)
        if not (theirs and is_alike and (stat.S_ISDIR(ours.st_mode) or ours.st_size == theirs.st_size)):
            return False
    return all(_content(source + name, ours) == _content(target + name, ours) for name, ours, _ in pairs)


def _remove(source: str, home: str) -> None:
    """A folder loses its name first, so that half of one never passes for a backup."""
    if os.path.islink(source) or not os.path.isdir(source):
        os.unlink(source)
        return
    # The folder of the incidents may be a link to another disk.
    above = os.path.dirname(source)
    spent = os.path.join(above if os.path.islink(above) else home, _SPENT)
    if source != spent:
        files.rename(source, spent)
    shutil.rmtree(spent)
