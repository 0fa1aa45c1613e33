"""Names the settings that hold a path of the old host. None is rewritten, and nothing but the path is shown."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress

from ...errors import Unreadable
from ...hermes import own_files
from ...host import files, mounts
from ...sqlitefile.pages import open_regular
from ...text import first_of, printable
from .formats import Mention, Standing
from .site import Site

# A part of a URL or of a key is no path.
_PATH = re.compile(r"""(?<![\w/.~+}-])/[^\s"'`,;:|&<>(){}\[\]\\$*]+""")
_KEY = re.compile(r"""\s*(?:export\s+|-\s+)?["']?([A-Za-z_][\w.-]{0,60})["']?\s*[:=]""")
_SETTINGS = (".yaml", ".yml", ".json", ".toml", ".env")
_MOST, _SHOWN = 2000, 50


def find(site: Site) -> list[Mention]:
    """Only paths that exist here count, so that no secret which looks like one is ever named."""
    found, home = list[Mention](), site.home
    own = [each for each in (home.folder, home.account.home) if each != "/"]
    stores = site.stores()
    with home.account.acting():
        for folder in (each.folder for each in stores):
            for file in own_files.find(folder, (), follows_out=False):
                if file.status and stat.S_ISREG(file.status.st_mode) and file.status.st_size <= files.CHUNK:
                    path = os.path.join(folder, file.path)
                    is_setting = file.path == own_files.CRON_JOBS or ("/" not in file.path and _is_setting(file.path))
                    found += _in_file(path, os.path.relpath(path, home.folder), own, is_setting)
    return found[:_MOST]


def lines(site: Site, old: Standing) -> list[str]:
    """Runs on the new host."""
    home = site.home

    def is_outdated(path: str) -> bool:
        if mounts.is_within(path, old["home"]):
            return old["home"] != home.folder
        return not os.path.lexists(path)

    with home.account.acting():
        found = [each for each in old.get("mentions", ()) if is_outdated(each["path"])]
    named = [
        printable(f"{each['file']}, line {each['line']}{each['key'] and ', ' + each['key']}: {each['path']}")
        for each in found
    ]
    if not named:
        return []
    head = f"WARNING: these settings hold a path of {site.request.move_from}. Correct them in {home.folder}:"
    return [head, *(f"  {each}" for each in first_of(named, _SHOWN))]


def _is_setting(name: str) -> bool:
    return name.endswith(_SETTINGS) or name.startswith(".env")


def _in_file(path: str, name: str, own: list[str], is_setting: bool) -> Iterator[Mention]:
    """Skills and scripts name the system's paths all the time, so only the user's own count there."""
    text = ""
    with suppress(OSError, Unreadable), open(open_regular(path), errors="replace") as file:
        text = file.read(files.CHUNK)
    if not (is_setting or any(each in text for each in own)):
        return
    for number, line in enumerate(text.split("\n"), 1):
        if is_setting and line.lstrip().startswith("#"):
            continue
        # The user's own folders are looked for by name too, since they may have a space in them.
        spelt = [each for each in own if re.search(rf"(?<![\w/.-]){re.escape(each)}(?![\w.-])", line)][:1]
        paths = [each for each in map(_existing, _PATH.findall(line)) if each]
        paths = [each for each in paths if is_setting or any(mounts.is_within(each, top) for top in own)]
        if spelt and not any(mounts.is_within(each, spelt[0]) for each in paths):
            paths.append(spelt[0])
        key = _KEY.match(line) if is_setting else None
        for each in dict.fromkeys(paths):
            yield Mention(file=printable(name), line=number, key=key[1] if key else "", path=printable(each))


def _existing(path: str) -> str | None:
    path = os.path.normpath(path.rstrip("."))
    with suppress(ValueError):  # it has a null byte
        return path if path.strip("/") and os.path.lexists(path) else None
    return None
