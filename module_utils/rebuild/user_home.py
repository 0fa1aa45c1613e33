"""Puts the memory provider's files back into the user's home. Other programs use that, so nothing there is replaced."""

from __future__ import annotations

import os
import stat
from contextlib import suppress

from ..backups.offsite import selection
from ..catalog.offsite.formats import USER_HOME
from ..errors import StatedbError
from ..hermes.store import Store
from ..host import disk, files
from ..sqlitefile.pages import SIDECARS
from ..text import first_of, printable

_NAMES_SHOWN = 5


def put_back(home: Store) -> list[str]:
    """Takes them from the rebuilt home, where the rest stays. It can be done twice. Returns lines for the operator."""
    top, target = os.path.join(home.folder, USER_HOME), selection.user_home_of(home)
    with home.account.acting():
        names = [] if os.path.islink(top) else files.names_in(top)
    if not names:
        return []
    # What a container's volume holds must not decide about files of the host.
    if home.installation:
        return [f"WARNING: the memory provider's files are in {top}. Copy them to the user's home in the container."]
    done, kept = list[str](), list[str]()
    with home.account.acting():
        _merge(top, target, done, kept)
    lines = [f"The memory provider's files are back: {', '.join(first_of(done, _NAMES_SHOWN))}."] if done else []
    if kept:
        lines.append(
            f"WARNING: these files of the memory provider were not put back, and are in {top}: "
            f"{'; '.join(first_of(kept, _NAMES_SHOWN))}"
        )
    return list(map(printable, lines))


def _merge(source: str, target: str, done: list[str], kept: list[str]) -> None:
    try:
        mode = os.lstat(source).st_mode
        if stat.S_ISDIR(mode):
            if not files.is_folder(target):
                os.mkdir(target, mode & 0o777 | stat.S_IRWXU)
            for name in files.names_in(source):
                _merge(os.path.join(source, name), os.path.join(target, name), done, kept)
            with suppress(OSError):  # it still has what was kept
                os.rmdir(source)
            return
        # SQLite would apply a WAL that lies there to our database.
        if not any(files.exists(target + suffix, follow=False) for suffix in ("", *SIDECARS)):
            _create(source, target, mode)
            done.append(target)
        elif not _is_alike(source, target):
            raise FileExistsError
        os.unlink(source)
    except FileExistsError:
        kept.append(f"{target} exists already")
    except OSError as error:
        kept.append(f"{target} ({error.strerror})")
    except StatedbError as error:
        kept.append(f"{target} ({error})")


def _create(source: str, target: str, mode: int) -> None:
    if stat.S_ISLNK(mode):
        os.symlink(os.readlink(source), target)
        return
    disk.require(os.path.dirname(target), files.size(source), "the memory provider's files")
    with disk.scratch(os.path.dirname(target)) as scratch:
        draft = os.path.join(scratch, "draft")
        files.copy(source, draft)
        os.chmod(draft, mode & 0o777)
        files.publish(draft, target)


def _is_alike(source: str, target: str) -> bool:
    if os.path.islink(source):
        return os.path.islink(target) and os.readlink(source) == os.readlink(target)
    return os.path.isfile(target) and files.sha256(source) == files.sha256(target)
