"""The files of an incident: states of the old store, and the new one built from them.

All of this runs as the Hermes user, under Hermes' interpreter.
"""

from __future__ import annotations

import glob
import os
import shutil

from ..host import capture, disk, files
from ..salvage import recover
from ..salvage.report import Report
from .journal import CAPTURE, REPORT, WORK


def build(path: str, folder: str, named: list[str], found: list[str]) -> Report:
    copy = keep_state(path, os.path.join(folder, CAPTURE))
    return build_from([copy, *named], found, folder, {copy: path})


def rehearse(path: str, named: list[str], found: list[str]) -> Report:
    with disk.scratch(disk.work_folder(path)) as scratch:
        copy = os.path.join(scratch, "capture.db")
        capture.capture(path, copy, insist=True)
        return recover.build([copy, *named], found, scratch, labels={copy: path}, predict=True)


def keep_state(path: str, folder: str) -> str:
    """A capture that outlasts a power cut."""
    files.make_folder(folder)
    copy = os.path.join(folder, os.path.basename(path))
    capture.capture(path, copy, insist=True)
    for name in (*os.listdir(folder), "."):
        files.sync(os.path.join(folder, name))
    return copy


def build_from(named: list[str], found: list[str], folder: str, labels: dict[str, str]) -> Report:
    work = os.path.join(folder, WORK)
    shutil.rmtree(work, ignore_errors=True)
    files.make_folder(work)
    report = recover.build(named, found, work, labels=labels)
    # Now, so that the swap has little left to flush while Hermes is down.
    files.sync(os.path.join(work, recover.BUILT))
    if os.path.exists(os.path.join(work, recover.QUARANTINED)):
        report["quarantine"] = os.path.join(folder, recover.QUARANTINED)
        files.sync(os.path.join(work, recover.QUARANTINED))
        files.rename(os.path.join(work, recover.QUARANTINED), report["quarantine"])
    files.write_json(os.path.join(folder, REPORT), report)
    return report


def drop_repeated_capture(folder: str, name: str) -> None:
    """Refusals may come many times over; one capture of each state is enough."""

    def digests(capture_folder: str) -> list[str]:
        paths = [os.path.join(capture_folder, name + suffix) for suffix in ("", "-wal", "-journal")]
        return [files.sha256(path) if os.path.isfile(path) and os.path.getsize(path) else "" for path in paths]

    own = os.path.join(folder, CAPTURE)
    others = set(glob.glob(os.path.join(glob.escape(os.path.dirname(folder)), "*", CAPTURE))) - {own}
    if others and digests(own) in map(digests, others):
        shutil.rmtree(own)
