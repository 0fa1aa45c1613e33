"""An incident's folder, and the journal in it."""

from __future__ import annotations

import glob
import json
import os
import shutil
import stat
import tempfile
import time
import typing
from contextlib import suppress
from datetime import datetime, timezone

from ..backups import moving
from ..errors import NotBegun
from ..findings import DAMAGED, STALE_HANDLES, UNKNOWN, Finding, finding
from ..hermes import places
from ..hermes.homes import INCIDENTS, STORE, is_plain_path
from ..hermes.store import Store
from ..host import containers, disk, files, holders, processes, records, rewrites
from ..host.records import BadRecord, TooNew
from ..next_step import advice, step
from ..salvage.formats import REPORT_FORMAT, Report
from .formats import Begun, JournalFields
from .operations.request import RECOVER, Operation, operation_named

T = typing.TypeVar("T")

FORMAT = 1
JOURNAL, REPORT = "journal.json", "report.json"
# Subfolders that each hold one copy of the store, under the store's file name and with its sidecars.
CAPTURE, AFTER_STOP, REPLACED, FAILED, DELETED = ("capture", "after-stop", "replaced", "failed", "deleted-files")
WORK = ".work"
UPLOAD = ".upload"
STAGED = ".new.db"
FOLDED = ".old-with-wal"  # the suffix of the swap's copy of the old store
AS_BUILT = "as-built.db"  # the new store's rows; a rollback compares with it to find later writes
_ELSEWHERE = "statedb-"
_LATEST_EXIT = 86400  # seconds; a Hermes that exits later than this was stopped on purpose

# The last step that was begun. From STOP until END, Hermes may be down because of us.
CAPTURING, PREPARED, END = "capture", "prepared", "end"
STOP, SWAP, START, VERIFY, ROLL_BACK = "stop", "swap", "start", "verify", "roll back"
COMMAND, MIGRATE, GO_BACK, DOWNGRADE, PUT_BACK = "command", "migrate", "go back", "downgrade", "put back"


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds")


def _root_for_a_run(store: Store, *, swaps: bool) -> str:
    """A swap links and renames, which works only within one mount, and a container has a mount for each folder. In
    such a case, or if the usual place cannot be written, the incident lies beside the store until its run has ended."""
    usual, beside = store.incident_folders[0], store.in_the_home(INCIDENTS)
    may_do = usual != beside and not (swaps and containers.IN_IMAGE.fullmatch(store.runtime.python))
    with store.account.acting():
        with suppress(OSError):
            if may_do:
                files.make_folder(usual)
                folder = os.path.dirname((store.main if store.is_files else store).path)
                if not swaps or disk.can_link(folder, usual):
                    return usual
        files.make_folder(beside)
    return beside


def read_report(folder: str) -> Report | None:
    return records.read(os.path.join(folder, REPORT), Report, REPORT_FORMAT)


class Journal:
    """The journal is in the Hermes user's folder, so it is only ever accessed with that user's rights."""

    def __init__(self, store: Store, folder: str) -> None:
        self.store, self.folder = store, folder
        with store.account.acting():
            self.data = records.read(self.path(JOURNAL), JournalFields, FORMAT, required=Begun) or JournalFields()
        self.data = self._as_moved(self.data)

    @classmethod
    def begin(cls, store: Store, /, **facts: typing.Unpack[JournalFields]) -> Journal:
        root = _root_for_a_run(store, swaps=not operation_named(facts.get("operation", RECOVER)).changes_hermes)
        last = max((each.sequence for each in cls.of_profile(store)), default=0)
        with store.account.acting():
            folder = tempfile.mkdtemp(prefix=f"{datetime.now(timezone.utc):%Y%m%d-%H%M%S}-", dir=root)
            files.drop_acls(folder)
            files.sync(root)
        journal = cls(store, folder)
        journal.data = {"format": FORMAT, "id": journal.id, "sequence": last + 1, "store": store.path, **facts}
        if not store.has_sessions:
            journal.data.update({"database": store.name, "session_store": store.main.path})
        journal.step(CAPTURING)
        return journal

    @classmethod
    def named(cls, store: Store, incident: str) -> Journal:
        for journal in cls.all(store):
            if journal.id == incident:
                return journal
        raise NotBegun(
            f"{store.path} has no incident {incident!r}; a later run may have replaced it.",
            step("Run {recover} again."),
            code="no_such_incident",
        )

    @classmethod
    def all(cls, store: Store) -> list[Journal]:
        """Returns the readable journals, oldest first. A caller that needs all of them must check `doubts` too."""
        ours = [each for each in cls.of_profile(store) if each.store.name == store.name]
        for each in ours:
            each.store = store
        return ours

    @classmethod
    def of_profile(cls, store: Store) -> list[Journal]:
        """Like `all`, for every database of the profile and for its files. Each journal has its own `store`."""
        main, ours = store.main, []
        for each in cls._read_all(store)[0]:
            name, recorded = each.data.get("database") or STORE, each.data.get("session_store", each.data["store"])
            with store.account.acting():
                is_ours = places.is_of(recorded, main.path, os.path.dirname(each.folder))
            # The journal is the Hermes user's word, and must not lead out of the profile.
            if is_ours and is_plain_path(name) and "\0" not in name:
                each.store = main.database(name)
                ours.append(each)
        return sorted(ours, key=lambda journal: (journal.sequence, str(journal.data["steps"][:1])))

    @classmethod
    def has_installed(cls, store: Store) -> bool:
        """Whether the file that is in place is the one that the last operation to install a store put there."""
        for journal in [each for each in cls.all(store) if each.data.get("installed")][-1:]:
            with suppress(BadRecord):
                report = journal.report()
                return bool(report and report.get("new_file") and journal.is_in_place(report["new_file"]))
        return False

    @classmethod
    def doubts(cls, store: Store) -> list[Finding]:
        """Nothing says whose an unreadable journal is. It concerns the session store, since Hermes may be stopped, and
        any other database of which the incident has a file by name."""
        if os.path.basename(store.main.named_path) != STORE:
            return []
        errors = cls._read_all(store)[1]
        if not store.has_sessions:
            name = glob.escape(os.path.basename(store.path))
            with store.account.acting():
                errors = {at: each for at, each in errors.items() if glob.glob(f"{glob.escape(at)}/*/{name}")}
        advice = "If Hermes runs and lacks no conversation, move that incident's folder elsewhere"
        return [
            finding(UNKNOWN, "format", f"{error}; use that release", code=error.code)
            if isinstance(error, TooNew)
            else finding(UNKNOWN, "journal", f"{error}, so a recovery may be unfinished. {advice}", code=error.code)
            for error in errors.values()
        ]

    @classmethod
    def _read_all(cls, store: Store) -> tuple[list[Journal], dict[str, BadRecord]]:
        journals, errors = dict[str, Journal](), dict[str, BadRecord]()
        with store.account.acting():
            # The home comes first, so that an incident that is being moved out of it is not missed.
            for root in reversed(store.incident_folders):
                try:
                    names = [name for name in rewrites.names_in(root) if not name.startswith(".")]
                except OSError as error:
                    names = []
                    errors[root] = BadRecord(f"{root} cannot be read ({error.strerror})")
                except BadRecord as error:
                    names, errors[root] = [], error
                for folder in (os.path.join(root, name) for name in names):
                    try:
                        if not files.is_folder(folder):
                            continue
                        journal = cls(store, folder)
                        if journal.data:
                            journals[journal.id] = journal
                        elif journal.has(REPLACED) or journal.has(DELETED):
                            errors[folder] = BadRecord(f"{journal.path(JOURNAL)} is missing")
                    except BadRecord as error:
                        errors[folder] = error
                    except OSError as error:
                        errors[folder] = BadRecord(f"{folder} cannot be read ({error.strerror})")
        return list(journals.values()), errors

    @classmethod
    def unfinished(cls, store: Store) -> list[Finding]:
        """Returns findings for work that earlier runs left unfinished, which the store file does not show."""
        journals, found = cls.all(store), cls.doubts(store)
        if any(journal.needs_its_own_run for journal in journals):
            message = "an upgrade was interrupted or is under way, and Hermes may be stopped"
            message += advice("; to finish it, run {upgrade} again")
            found.append(finding(DAMAGED, "recovery", message, code="upgrade_unfinished"))
        elif any(journal.interrupted for journal in journals):
            message = "a recovery was interrupted or is under way, and Hermes may be stopped"
            found.append(finding(DAMAGED, "recovery", message, code="recovery_unfinished"))
        if any(journal.data.get("unsaved_views") for journal in journals):
            message = "rows that were saved from deleted files are not in the store yet"
            found.append(finding(STALE_HANDLES, "recovery", message, code="rows_set_aside"))
        return found

    @classmethod
    def sweep(cls, store: Store) -> None:
        """Remove the folders of runs that died before they had a journal."""
        with store.account.acting():
            patterns = (os.path.join(glob.escape(root), "[0-9]*-*", "") for root in store.incident_folders)
            for folder in (match for pattern in patterns for match in glob.glob(pattern)):
                if all(name.endswith(".partial") for name in os.listdir(folder)):
                    shutil.rmtree(folder, ignore_errors=True)

    @property
    def id(self) -> str:
        """The folder's name. It becomes a file name on the workstation, so the journal's text is not trusted."""
        return os.path.basename(self.folder)

    @property
    def sequence(self) -> int:
        return self.data.get("sequence", 0)

    @property
    def kind(self) -> Operation:
        return operation_named(self.data.get("operation", RECOVER))

    @property
    def state(self) -> str:
        return str(self.data.get("state"))

    @property
    def interrupted(self) -> bool:
        return self.state not in (CAPTURING, PREPARED, END) or self._owes_a_start()

    @property
    def needs_its_own_run(self) -> bool:
        """Whether it is an upgrade that may have changed Hermes' code, so that a mere start would not finish it."""
        begun = {each["step"] for each in self.data.get("steps", ())}
        return self.state != END and not begun.isdisjoint((COMMAND, GO_BACK))

    def _owes_a_start(self) -> bool:
        """Whether Hermes outlasted its stop command, was therefore not started again, and has exited since."""
        lingering = self.data.get("may_yet_exit")
        if not lingering or self.state != END or time.time() - self.ended_at > _LATEST_EXIT:
            return False
        alive = any((process := processes.describe(pid)) and process.born == born for pid, born in lingering)
        return not alive and not holders.scan(self.store.main.path).holders

    @property
    def ended_at(self) -> float:
        """When its last step began."""
        return self.began(self.data["steps"][-1]["step"]) if self.data.get("steps") else 0

    def began(self, step: str) -> float:
        """Returns when the step last began, or 0 if it never did."""
        times = [each["at"] for each in self.data.get("steps", ()) if each["step"] == step]
        return datetime.fromisoformat(times[-1]).timestamp() if times else 0

    def path(self, *names: str) -> str:
        return os.path.join(self.folder, *names)

    def step(self, state: str, /, **facts: typing.Unpack[JournalFields]) -> None:
        """Record a step before taking it, so that the next run knows what may have happened."""
        self.data.update({"state": state, "steps": [*self.data.get("steps", []), {"step": state, "at": now()}]})
        self.record(**facts)

    def record(self, **facts: typing.Unpack[JournalFields]) -> None:
        self.data.update(facts)
        with self.store.account.acting():
            files.write_json(self.path(JOURNAL), self.data)

    def is_in_place(self, recorded: tuple[int, int] | None) -> bool:
        """Whether the store is the recorded file. Only the inode counts: a reboot can change the device number."""
        now = files.identity(self.store.path)
        return (now and now[1]) == (recorded and recorded[1])

    def report(self) -> Report | None:
        """Returns None if the operation has no report. Raises BadRecord if it cannot be read."""
        with self.store.account.acting():
            report = read_report(self.folder)
        if not report and self.data.get("installed"):
            raise BadRecord(f"{self.path(REPORT)} is missing")
        return self._as_moved(report)

    def put_away(self) -> Journal:
        """Moves an incident that has ended out of the home, if it is there. The caller has the store's lock."""
        if self.state != END or os.path.dirname(self.folder) == self.store.incident_folders[0]:
            return self
        moving.move_out(self.store.main, is_locked=True, only=INCIDENTS)
        return next((each for each in Journal.all(self.store) if each.id == self.id), self)

    def _as_moved(self, content: T) -> T:
        """Paths into the incident's own folder were written while that was in the home."""
        beside = self.data.get("session_store", self.data.get("store", ""))
        former = os.path.join(os.path.dirname(beside), INCIDENTS, self.id)
        old, new = (json.dumps(each + "/")[1:-1] for each in (former, self.folder))
        text = json.dumps(content)
        return typing.cast(T, json.loads(text.replace(old, new))) if old != new and old in text else content

    def has(self, name: str) -> bool:
        with self.store.account.acting():
            return files.exists(self.path(name))

    def place(self, name: str) -> str:
        """Returns a subfolder's real path. If a work folder is set, the subfolder is a symlink into it."""
        with self.store.account.acting():
            if self.store.work_dir and not files.exists(self.path(name), follow=False):
                elsewhere = os.path.join(self.store.work_dir, f"{_ELSEWHERE}{self.id}-{name.strip('.')}")
                os.symlink(elsewhere, self.path(name))
            return os.path.realpath(self.path(name))

    def discard_work(self) -> None:
        with self.store.account.acting():
            names = os.listdir(self.folder)
        for name in names:
            if name in (WORK, UPLOAD) or name.startswith(STAGED) or name.endswith(".partial"):
                self.discard(name)
        with suppress(BadRecord):
            report = self.report()
            if not (report and report["output"]):
                self.discard(AS_BUILT)

    def discard(self, name: str | None = None) -> None:
        """Delete one entry, or the whole folder. Use only for our scratch files and for copies of existing data."""
        with self.store.account.acting(), suppress(OSError):
            # Delete the journal last, so that a folder left by a crash is still recognised as ours.
            for each in [name] if name else sorted(os.listdir(self.folder), key=JOURNAL.__eq__):
                path = self.path(each)
                status = files.status_of(path, follow=False)
                is_link = status and stat.S_ISLNK(status.st_mode)
                if not is_link or os.path.basename(os.readlink(path)).startswith(_ELSEWHERE):
                    shutil.rmtree(os.path.realpath(path), ignore_errors=True)
                with suppress(OSError):
                    os.unlink(path)
            if not name:
                os.rmdir(self.folder)
