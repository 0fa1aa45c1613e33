"""Keeps a copy of the files from outside the home beside the databases, and lays it over a home that was fetched."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from ...errors import StatedbError, explain
from ...host import disk, files
from ...sqlitefile.pages import SIDECARS
from ...text import first_of
from . import rules

_NAMES_SHOWN = 5
_MOST_STEPS = 1000  # links can form a circle


def stage(wanted: Mapping[str, str], top: str) -> tuple[list[str], list[str]]:
    """Makes `top` hold each path under its name. Returns what is left out, and the problems."""
    _remove_all_but(wanted, top)
    left_out, failed = [], dict[str, list[str]]()
    for name, path in sorted(wanted.items()):
        try:
            _bring(path, os.path.join(top, name), top + ".partial")
        except FileNotFoundError:
            pass  # it has just been removed
        except PermissionError:
            left_out.append(f"{rules.shown(name)}: it lies outside the home, and cannot be read")
        except (StatedbError, OSError) as error:
            failed.setdefault(str(explain(error)), []).append(rules.shown(name))
    files.remove(top + ".partial")
    if not failed:
        return left_out, []
    names = first_of([name for each in failed.values() for name in each], _NAMES_SHOWN)
    return left_out, [f"{', '.join(names)} could not be copied from outside the home. {next(iter(failed))}"]


def lay_over(source: str, target: str) -> None:
    """Moves the staged files into a fetched home, in the place of the links that led to them."""
    if not _is_real_folder(source):
        return
    with writable(target):
        for name in files.names_in(source):
            new, old = os.path.join(source, name), os.path.join(target, name)
            if _is_real_folder(new) and _is_real_folder(old):
                lay_over(new, old)
            elif not _is_real_folder(old):
                files.remove(old)
                os.rename(new, old)


def relink(top: str, name: str, target: str, home: str) -> None:
    """Makes a link in the fetched home `top` lead to the same name in it, once that has been moved to `home`."""
    path = os.path.join(os.path.realpath(top), name)
    folder = os.path.dirname(path)
    if os.path.realpath(folder) == folder and os.path.islink(path) and os.readlink(path) != os.path.join(home, target):
        with writable(folder):
            os.unlink(path)
            os.symlink(os.path.relpath(f"/{target}", os.path.dirname(f"/{name}")), path)


def resolved(top: str, name: str, relinked: Mapping[str, str]) -> str | None:
    """Follows the links in the fetched home `top`, and returns the name at their end. None if they leave the home."""
    done, left = list[str](), name.split("/")
    for _ in range(_MOST_STEPS):
        if not left:
            return "/".join(done)
        part = left.pop(0)
        here = "/".join((*done, part))
        if part == "..":
            if not done:
                return None
            done.pop()
        elif part in ("", "."):
            pass
        elif not os.path.islink(os.path.join(top, here)):
            done.append(part)
        elif here in relinked:
            done, left = [], relinked[here].split("/") + left
        elif os.path.isabs(text := os.readlink(os.path.join(top, here))):
            return None
        else:
            left = text.split("/") + left
    return None


def put(source: str, top: str, name: str, mode: int) -> None:
    """Moves a database or another file into the fetched home."""
    with made_way(top, name) as path:
        for suffix in SIDECARS:
            files.remove(path + suffix)
        os.chmod(source, mode)
        os.rename(source, path)


@contextmanager
def made_way(top: str, name: str) -> Iterator[str]:
    """Yields a path in the fetched home to write to. A link on the way becomes a folder, so it leads nowhere else."""
    with ExitStack() as stack:
        path = top
        for part in name.split("/"):
            files.make_folder(path)
            stack.enter_context(writable(path))
            path = os.path.join(path, part)
            if os.path.islink(path):
                os.unlink(path)
        yield path


def remove_tree(top: str) -> None:
    """Also removes folders that cannot be written. It follows no link."""
    if not _is_real_folder(top):
        files.remove(top)
        return
    os.chmod(top, 0o700)
    for folder, folders, _ in os.walk(top):
        for path in filter(_is_real_folder, (os.path.join(folder, name) for name in folders)):
            os.chmod(path, 0o700)
    shutil.rmtree(top)


@contextmanager
def writable(folder: str) -> Iterator[None]:
    mode = os.stat(folder).st_mode
    os.chmod(folder, mode | stat.S_IRWXU)
    try:
        yield
    finally:
        os.chmod(folder, mode)


def _bring(source: str, target: str, draft: str) -> None:
    status = os.lstat(source)
    files.make_folder(os.path.dirname(target))
    if stat.S_ISDIR(status.st_mode):
        files.make_folder(target)
        os.chmod(target, status.st_mode & 0o777 | stat.S_IRWXU)
    elif stat.S_ISLNK(status.st_mode):
        if not (os.path.islink(target) and os.readlink(target) == os.readlink(source)):
            files.remove(target)
            os.symlink(os.readlink(source), target)
    else:
        mode, before = status.st_mode & 0o777 | stat.S_IRUSR, files.status_of(target, follow=False)
        is_alike = before and (before.st_size, before.st_mode & 0o777) == (status.st_size, mode)
        if not (is_alike and files.sha256(target) == files.sha256(source)):
            disk.require(os.path.dirname(draft), status.st_size, "a copy to send off the host")
            files.copy(source, draft)
            os.chmod(draft, mode)
            os.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
            os.rename(draft, target)


def _remove_all_but(wanted: Mapping[str, str], top: str) -> None:
    """Also removes what has changed its kind, so that nothing is written through a link of the last run."""
    parents = {name[:at] for name in wanted for at, letter in enumerate(name) if letter == "/"}
    for folder, folders, names in os.walk(top):
        for path in (os.path.join(folder, each) for each in (*folders, *names)):
            name = os.path.relpath(path, top)
            kind = stat.S_IFDIR if name in parents else _kind(wanted[name]) if name in wanted else None
            if _kind(path) != kind:
                (shutil.rmtree if _is_real_folder(path) else os.unlink)(path)


def _kind(path: str) -> int | None:
    try:
        return stat.S_IFMT(os.lstat(path).st_mode)
    except OSError:
        return None


def _is_real_folder(path: str) -> bool:
    return _kind(path) == stat.S_IFDIR
