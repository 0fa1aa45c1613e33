"""Pulls a store's archives to the workstation. They stay there for good."""

from __future__ import annotations

import base64
import os
import shutil
from collections.abc import Callable
from contextlib import suppress

from ..module_utils.backups.archived import write
from ..module_utils.backups.snapshots.transfer import OfferedArchive
from ..module_utils.catalog.archived import shelf
from ..module_utils.catalog.archived.formats import FOLDER
from ..module_utils.catalog.archived.shelf import Archive
from ..module_utils.errors import StatedbError
from ..module_utils.host import disk, files
from ..module_utils.host.records import BadRecord
from ..module_utils.text import counted
from .pull import Pulled


def pull_archives(
    offered: list[OfferedArchive], dest: str, read: Callable[[str, int], str], before: Pulled, *, dry_run: bool
) -> Pulled:
    """Adds to the result `before`, of the snapshots. Nothing from the host is trusted."""
    pulled, problems = [], [before["msg"]] if "msg" in before else []
    for each in offered:
        try:
            if not shelf.is_valid(each["record"]):
                raise StatedbError("The host offers an archive that is not ours. Check the host.", code="bad_archive")
            target = Archive(os.path.join(dest, FOLDER, each["record"]["name"]), each["record"])
            if not _is_there(target):
                if not dry_run:
                    _fetch(each["path"], target, dest, read)
                pulled.append(target.path)
        except StatedbError as error:
            problems.append(str(error))
    summary = before["summary"] + (f"; {len(pulled)} of {counted(len(offered), 'archives')}" if offered else "")
    result: Pulled = {**before, "pulled": [*before["pulled"], *pulled], "summary": summary}
    result["changed"] = before["changed"] or bool(pulled)
    return {**result, "failed": True, "msg": " ".join(problems)} if problems else result


def _is_there(wanted: Archive) -> bool:
    """An erasure may have reached the workstation's copy first, and must not be undone."""
    with suppress(BadRecord):
        held = shelf.read(wanted.folder)
        revisions = held.record["revision"], wanted.record["revision"]
        has_no_more = held.record["conversations"].keys() <= wanted.record["conversations"].keys()
        return revisions[0] >= revisions[1] and has_no_more and not held.problem()
    return False


def _fetch(name: str, target: Archive, dest: str, read: Callable[[str, int], str]) -> None:
    """A transfer that was cut off goes on where it ended."""
    draft, size = Archive(os.path.join(dest, FOLDER, f".{target.record['name']}"), target.record), target.record["size"]
    files.make_folder(draft.folder)
    disk.require(draft.folder, size - disk.file_size(draft.path), f"a copy of {name}")
    with open(os.open(draft.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600), "ab") as file:
        while file.tell() < size and file.write(base64.b64decode(read(name, file.tell()))):
            pass
    is_spoiled = draft.problem()
    if not is_spoiled:
        write.shelve(draft, dest)
    shutil.rmtree(draft.folder)
    if is_spoiled:
        raise StatedbError(f"{name} does not match its checksum, and was not kept.", shelf.MEND, code="bad_archive")
