"""New entries in the systemd journal from the Hermes user's Hermes units."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections import defaultdict
from contextlib import suppress
from itertools import islice
from typing import TypedDict, cast

from ...hermes import service_discovery, signatures
from ...host import accounts
from ...host.systemd import Manager
from .log_files import Hits

MOST_READ = 200_000  # entries per run; the next run continues from there
_LONGEST_ENTRY = 1 << 16
_FIELDS = "MESSAGE,_SYSTEMD_UNIT,_SYSTEMD_USER_UNIT,SYSLOG_IDENTIFIER"

# In this form, since a class would mangle the name __CURSOR. A MESSAGE that is no text is a list of bytes.
_Logged = TypedDict(
    "_Logged",
    {"__CURSOR": str, "MESSAGE": object, "_SYSTEMD_UNIT": str, "_SYSTEMD_USER_UNIT": str, "SYSLOG_IDENTIFIER": str},
    total=False,
)


def command(cursor: str | None, since: float) -> list[str] | None:
    """Returns what prints the new entries, or None if the host has no journal."""
    program = shutil.which("journalctl")
    start = f"--cursor={cursor}" if cursor else f"--since=@{since:.6f}"
    options = ["--quiet", "--no-pager", "--output=json", f"--output-fields={_FIELDS}", start, f"_UID={os.geteuid()}"]
    return [program, *options] if program else None


def read(cursor: str | None, since: float, units: list[str]) -> tuple[dict[str | None, Hits], str | None]:
    """Returns the hits by Hermes folder (None if the folder is unknown), and the next cursor."""
    words = command(cursor, since)
    if not words:
        return {}, cursor
    by_unit: dict[tuple[bool, str], Hits] = defaultdict(Hits)
    last = b""
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        stream = child.stdout
        assert stream
        try:
            for line in islice(iter(lambda: stream.readline(_LONGEST_ENTRY), b""), MOST_READ):
                last = line if line.endswith(b"}\n") and line.startswith(b"{") else last
                if signatures.ANY.search(line):
                    _count(_parse(line), cursor, units, by_unit)
        finally:
            child.kill()
    by_folder: dict[str | None, Hits] = defaultdict(Hits)
    for (of_user, name), hits in by_unit.items():
        shown = Manager(accounts.current() if of_user else None).show([name])
        by_folder[service_discovery.folder_of(shown[0]) if shown else None] += hits
    # If not even the cursor's own entry was returned, its journal is gone, so the cursor is dropped.
    return by_folder, _parse(last).get("__CURSOR")


def _parse(line: bytes) -> _Logged:
    with suppress(ValueError):
        return cast(_Logged, dict(json.loads(line)))
    return {}


def _count(entry: _Logged, cursor: str | None, units: list[str], by_unit: dict[tuple[bool, str], Hits]) -> None:
    unit, text = entry.get("_SYSTEMD_USER_UNIT") or entry.get("_SYSTEMD_UNIT") or "", entry.get("MESSAGE")
    is_hermes = unit.startswith("hermes") or unit in units or unit.removesuffix(".service") in units
    # Under Hermes' cron, our own alerts appear in the journal under the gateway's unit. Skip them.
    is_ours = entry.get("SYSLOG_IDENTIFIER") == "statedb"
    if not is_hermes or is_ours or not isinstance(text, str) or entry["__CURSOR"] == cursor:
        return
    found = signatures.phrases(text, needs_label=False)
    if found:
        by_unit["_SYSTEMD_USER_UNIT" in entry, unit][(*found, f"the journal of {unit}")] += 1
