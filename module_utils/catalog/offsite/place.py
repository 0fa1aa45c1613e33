"""The repository of one user on one host, and the copies that it lists.

A copy is two snapshots of restic: one of the home's files, and a later one of its databases whose tags name the first.
So an upload that was interrupted is no copy, although the host cannot remove it.
"""

from __future__ import annotations

import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TypedDict, TypeVar, cast

from ... import progress
from ...hermes import homes
from ...hermes.store import Store
from ...host import accounts, disk, files, records, restic_address
from ...host.programs import Done
from ...host.restic import Restic, ResticSettings
from ...host.restic_errors import Failed, Missing, NoBucket, WrongPassword
from . import refusals, series, tags
from .formats import CONTENTS, FORMAT, SENT, SERIES, HostRecord, OwnSeries, Sent, split_key
from .tags import DATABASES, FILES, MARK, Limits, SentArchive, SentCopy

T = TypeVar("T", bound=HostRecord)

_BLOCK = 4096


class _Message(TypedDict, total=False):
    """A line that restic prints with --json."""

    message_type: str
    item: str  # a file that could not be read
    snapshot_id: str
    data_added: int
    size: int


def name_of(host: str, user: str) -> str:
    """One folder deep, since restic's own REST server allows only two."""
    plain = [re.sub(r"[^\w.-]", "_", each, flags=re.ASCII) for each in (user, host)]
    return "@".join(plain) + ("" if plain == [user, host] else f"-{zlib.crc32(f'{user}@{host}'.encode()):08x}")


def short_path(home: str, account: accounts.Account) -> str:
    top = os.path.join(os.path.realpath(account.home), "")
    return f"~/{home.removeprefix(top)}" if home.startswith(top) and top != "/" else home


def home_of(store: Store) -> Store:
    """Returns the store at the top of the home, whose snapshot folder has the state of the uploads."""
    return store.sibling(homes.split_profile(store.folder)[0])


def key_of(store: Store) -> str:
    """Returns the database's path within its home, by which a copy knows it."""
    return os.path.relpath(store.named_path, homes.split_profile(store.folder)[0])


def key_for(profile: str) -> str:
    """The same, from a name that `homes.profiles` gave. That also holds for a profile whose folder is a link."""
    folder = "" if profile == homes.DEFAULT_PROFILE else f"profiles/{os.path.basename(profile)}"
    return os.path.join(folder, homes.STORE)


def keys_beside(key: str, among: Iterable[str]) -> list[str]:
    """Returns those of the same profile, with the key itself."""
    return [each for each in among if split_key(each)[0] == split_key(key)[0]]


def folder_of(store: Store) -> str:
    return os.path.join(home_of(store).snapshots, "offsite")


def cache_of(store: Store) -> str:
    return os.path.join(folder_of(store), "cache")


class Place:
    def __init__(self, settings: ResticSettings, account: accounts.Account, user: str | None = None) -> None:
        """`account` runs restic. `user` is the one whose copies are meant, if that is another."""
        self.host, self.user = settings.host, user or account.name
        self.name = name_of(self.host, self.user)
        self.settings = settings.below(self.name)
        self.restic = Restic(self.settings, account)
        self._new_key = settings.key_files.get(self.name)
        self._listed: list[SentCopy] | None = None
        self._archives: list[SentArchive] = []

    def __str__(self) -> str:
        return self.settings.shown

    def as_its_owner(self) -> Place:
        """Has root use another user's folder with that user's rights, so that its links lead nowhere else, and new
        files are that user's."""
        status = files.status_of(self.settings.repository) if self.settings.is_folder else None
        if status and status.st_uid and not self.restic.account.uid:
            self.restic.acting_as = accounts.by_uid(status.st_uid)._replace(gid=status.st_gid)
        return self

    def run(self, *words: str, cwd: str = "/", stdin: str = "") -> Done:
        account = self.restic.acting_as or self.restic.account
        if words[0] in ("backup", "forget"):
            self._listed = None
        if self._new_key:
            refusals.install_key(self.settings.repository, account, self._new_key)
            self._new_key = None
        try:
            return self.restic.run(*words, cwd=cwd, stdin=stdin)
        except WrongPassword:
            refusals.note(self.user, self.settings, account)
            raise

    def create(self) -> None:
        if self.settings.is_folder:
            self.restic.account.give_folder(self.settings.repository)
        self.run("init")

    def copies(self) -> list[SentCopy]:
        """Returns our snapshots of both kinds, oldest first. It asks again only after it has added or removed one."""
        if self._listed is not None:
            return self._listed
        progress.report("listing the copies off the host")
        listed = self.run("snapshots", "--json", "--no-lock", f"--tag={MARK}", f"--tag={tags.ARCHIVE}")
        # restic goes on past a snapshot that it cannot load, and that may be the newest.
        if re.search(r"(could not|failed to) load snapshot|Ignoring ", listed.errors):
            raise Failed(f"The repository {self} has a copy that cannot be read. Run restic check on it.")
        tagged = {each["id"]: each["tags"] for each in json.loads(listed.output) or ()}
        found = [tags.parse(snapshot, each, str(self)) for snapshot, each in tagged.items() if MARK in each]
        archives = (tags.parse_archive(snapshot, each) for snapshot, each in tagged.items() if MARK not in each)
        self._archives = list(filter(None, archives))
        self._listed = sorted(found, key=lambda each: each.order)
        return self._listed

    def archives(self) -> list[SentArchive]:
        self.copies()
        return self._archives

    def upload(
        self, folder: str, its_tags: Sequence[str], *options: str, mark: str = MARK
    ) -> tuple[str, int, list[str]]:
        """Returns the new snapshot's id, or none for an empty folder, the bytes added, and what could not be read."""
        words = ["backup", "--json", "--quiet", f"--host={self.host}", f"--tag={','.join((mark, *its_tags))}", *options]
        done = self.run(*words, ".", cwd=folder)
        unread = list(dict.fromkeys(each["item"] for each in _messages(done.errors) if "item" in each))
        summary = next((each for each in _messages(done.output) if each.get("message_type") == "summary"), None)
        if not summary:
            return "", 0, unread
        return summary["snapshot_id"], summary["data_added"], unread or (["some files"] if done.status else [])

    def download(self, snapshot: str, target: str, *only: str) -> None:
        """restic checks every block against its checksum."""
        self._require_room(snapshot, target, only)
        words = ["restore", "--no-lock", "--quiet", f"--target={target}", *(f"--include=/{each}" for each in only)]
        self.run(*words, snapshot)

    def contents(self, snapshot: str) -> object:
        """Reads a copy's list of contents, and writes nothing. Returns None if that is no JSON."""
        with suppress(ValueError):
            return json.loads(self.run("dump", "--no-lock", snapshot, f"/{CONTENTS}").output)
        return None

    def _require_room(self, snapshot: str, target: str, only: Sequence[str]) -> None:
        """restic would fill the disk, which Hermes may be writing to."""
        listed = self.run("ls", "--json", "--no-lock", "--recursive", snapshot, *(f"/{each}" for each in only))
        needed = sum(-(-(each.get("size") or 1) // _BLOCK) * _BLOCK for each in _messages(listed.output))
        with self.restic.account.acting():
            folder = target if os.path.isdir(target) else os.path.dirname(target)
            disk.require(folder, needed, "the copy off the host")


def of(store: Store) -> Place:
    assert store.offsite
    return Place(store.offsite, store.account)


def usable(among: Sequence[SentCopy], home: str) -> list[SentCopy]:
    """Returns the copies of a home's databases whose files are there too."""
    # Older releases of restic print only the start of a new id.
    times = {each.id[:8]: each.at for each in among if each.kind == FILES}
    ours = (each for each in among if (each.kind, each.home) == (DATABASES, home))
    whole = (each for each in ours if not each.files or each.files[:8] in times)
    return [each._replace(files_at=times.get(each.files[:8], each.at)) for each in whole]


def collapses(copies: Sequence[SentCopy]) -> Iterator[tuple[SentCopy, str]]:
    """Yields the last copy, with the store, from before each time that a store lost nine tenths of its messages."""
    for earlier, later in zip(copies, copies[1:]):
        for key in earlier.session_stores:
            if key not in later.unwatched and earlier.with_archived(key) > 10 * later.with_archived(key):
                yield earlier, key


def _messages(lines: str) -> Iterator[_Message]:
    for line in lines.splitlines():
        with suppress(ValueError, TypeError):
            yield cast(_Message, dict(json.loads(line)))


def read_record(store: Store, name: str, shape: type[T], about: ResticSettings | None) -> T | None:
    """Returns None also if the record cannot be read, or is `about` another repository. The next upload then sends
    everything, or begins a series."""
    with store.account.acting(), suppress(records.BadRecord):
        record = records.read(os.path.join(folder_of(store), name), shape, FORMAT)
        # Release 0.2.0 wrote the address with the login's name.
        if record and (not about or restic_address.without_login(record["repository"]) == about.shown):
            return record
    return None


def save_record(store: Store, name: str, record: HostRecord) -> None:
    with store.account.acting():
        files.make_folder(folder_of(store))
        files.write_json(os.path.join(folder_of(store), name), record)


def last_sent(store: Store, to: Place | None = None) -> Sent | None:
    return read_record(store, SENT, Sent, to.settings if to else None)


def own_limits(store: Store, there: Place, copies: Sequence[SentCopy]) -> Limits:
    """Returns the line that the home's own records know. The jobs of 0.2.0 keep only that of the last upload."""
    record, sent = read_record(store, SERIES, OwnSeries, there.settings), last_sent(store)
    limits = {**record["continues"], record["id"]: record["until"]} if record else {}
    for last in (each for each in copies if sent and abs(each.at - sent["at"]) < 1e-5):
        for name, until in series.limits_after(last).items():
            limits[name] = max(until, limits.get(name, 0))
    return limits


def may_replace_a_home(store: Store) -> bool:
    """Whether the repository may have a home that was at this path before. It asks only the host's records."""
    record = read_record(store, SERIES, OwnSeries, of(store).settings)
    return record.get("replaces_a_home", False) if record else not last_sent(store)


def sent_until(store: Store) -> float | None:
    """Returns the time up to which the store's rows are off the host."""
    sent = last_sent(store)
    return sent["stores"].get(key_of(store)) if sent else None


def listed(store: Store) -> tuple[Place, list[SentCopy]]:
    """Returns the copies of the store's home. A repository that was never made has none."""
    assert store.offsite
    there, home = of(store), home_of(store).folder
    try:
        copies = usable(there.copies(), short_path(home, store.account))
    except Missing as error:
        if isinstance(error, NoBucket) or last_sent(store, there):
            raise
        return there, []
    if store.offsite.series:
        return there, series.choose(copies, store.offsite.series, str(there))
    own = series.of_this_home(copies, own_limits(store, there, copies))
    if copies and not own:
        raise series.undecided(f"{there} has only copies that another machine sent.", series.heads(copies))
    return there, own
