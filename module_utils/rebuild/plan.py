"""Says which copy would come back and where, and refuses what can be known in advance. It changes nothing."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypedDict

from .. import dates
from ..backups.offsite import whole_home
from ..catalog import labels
from ..catalog.offsite import fetch, formats, place, series, tags
from ..catalog.offsite.place import Place
from ..catalog.offsite.tags import SentCopy
from ..errors import BadSetting, StatedbError
from ..hermes.services import Controls
from ..hermes.store import Store, Wanted
from ..host import accounts, containers, restic, routes
from ..host.restic_errors import Missing, NoBucket, Unreachable, WrongPassword
from ..next_step import name_of, step
from ..quantities import duration_text
from ..text import counted, first_of, printable
from . import install, services, targets
from .origin import LostHost, has_just_sent, may_still_send
from .targets import Destination

_RECENT_COLLAPSE = 7 * 86400
_NAMES_SHOWN = 5
_NOT_FOR_ROOT_TO_MEND = (
    *("bad_setting", "home_in_use", "copy_collapsed", "several_series", "needs_confirmation"),
    *(WrongPassword.code, Unreachable.code),
)


class RebuildRequest(NamedTuple):
    wanted: Wanted
    controls: Controls
    offsite: restic.ResticSettings
    origin: LostHost
    restore_from: str | None
    confirm: Sequence[str] = ()

    def place_for(self, account: accounts.Account, *, is_guess: bool = False) -> Place:
        """A user can read the password in the environment of a process of theirs, so a mere guess runs none."""
        settings, user = self.offsite.of_host(self.origin.host), self.origin.user or account.name
        if not is_guess:
            return Place(settings, account, user)
        # Whoever can change the restic that the operator has named sees the password in any case.
        program = restic.find(settings, account)
        is_the_users = os.path.exists(program) and routes.to(program).users == {account.uid}
        return Place(settings, account if is_the_users else accounts.current(), user).as_its_owner()

    def line_of(self, there: Place, present: Sequence[SentCopy], home: str) -> list[SentCopy]:
        return series.choose(place.usable(present, home), self.offsite.series, str(there))

    def refusal_while_it_sends(self, last: SentCopy) -> StatedbError | None:
        if {self.offsite.host, self.origin.host} & set(self.confirm):
            return None
        return StatedbError(
            f"{self.origin.host} may still run: it sent a copy {duration_text(max(0, time.time() - last.at))} ago, and "
            "two gateways must not answer for one bot. Nothing was changed.",
            step("If it still answers, use {move} instead, which keeps its gateway off."),
            step("Otherwise make sure that it is off and stays off: its gateway would start at its next boot."),
            step("Then add {options}.", confirm=self.offsite.host),
            code="needs_confirmation",
        )

    def until(self) -> float:
        if not self.restore_from or self.restore_from.strip().lower() in labels.LATEST:
            return fetch.FOREVER
        setting = name_of("restore_from")
        until = dates.end_in_the_past(self.restore_from, setting)
        if not until:
            raise BadSetting(
                f"{setting} is {self.restore_from!r}. For a rebuild, give a time such as 2026-03-01 14:00, or latest."
            )
        return until


class Planned(TypedDict):
    home: str
    user: str
    copy_id: str  # restic's id of the copy that the files come from
    stores: list[str]
    summary: list[str]


class PlannedStore(TypedDict):
    path: str
    user: str
    profile: str


class Prospect(TypedDict):
    """It is shaped like discovery's result."""

    homes: list[Planned]
    stores: list[PlannedStore]
    needs_root: bool  # ask again as root
    ran_as: str
    not_checked: list[str]
    problem: str | None
    code: str | None


def survey(request: RebuildRequest) -> Prospect:
    found, refusals = list[Planned](), list[StatedbError]()
    try:
        found = _plans(request, refusals)
    except StatedbError as error:
        refusals = [error]
    problem = refusals[0] if refusals else None
    is_own = found and not containers.installed()
    return {
        "homes": found,
        "stores": [
            {"path": os.path.join(each["home"], key), "user": each["user"], "profile": _profile(key)}
            for each in found
            for key in each["stores"]
        ],
        "needs_root": not (accounts.is_root() or is_own or (problem and problem.code in _NOT_FOR_ROOT_TO_MEND)),
        "ran_as": accounts.current().name,
        "not_checked": [],
        "problem": str(problem) if problem else None,
        "code": problem.code if problem else None,
    }


def chosen_again(request: RebuildRequest, store: Store, planned: str) -> tuple[Place, whole_home.Chosen, SentCopy]:
    """Returns what the plan chose, or a newer copy if one has arrived since, and the last copy of its line."""
    there = request.place_for(store.account)
    present = there.copies()
    home = next((each.home for each in present if each.id == planned), "")
    copies = request.line_of(there, present, home)
    chosen = _choose(request, there, copies)
    has_sent_since = not request.restore_from and chosen.copy.id != planned
    may_run = has_sent_since or may_still_send(copies, store, there.user)
    if may_run and (refusal := request.refusal_while_it_sends(copies[-1])):
        raise refusal
    return there, chosen, copies[-1]


def _plans(request: RebuildRequest, refusals: list[StatedbError]) -> list[Planned]:
    """What only needs a confirmation goes into `refusals`, so that the operator sees the plan that it is for."""
    request.until()
    wanted, plans, absent = targets.find(request.wanted), [], []
    for target in wanted:
        if not (accounts.is_root() or target.account.uid == os.geteuid()):
            raise accounts.NeedsRoot(f"Only root can rebuild the home of {target.account.name}.")
        there = request.place_for(target.account, is_guess=target.is_guess)
        try:
            present = there.copies()
        except NoBucket:
            raise
        except Missing:
            present = []
        is_alone = [each.account.uid for each in wanted].count(target.account.uid) == 1
        homes = _homes_for(target, request.origin, present, is_alone=is_alone)
        plans += [_plan(request, target, there, request.line_of(there, present, home), refusals) for home in homes]
        if not homes:
            absent.append(str(there))
    if not plans:
        raise StatedbError(
            f"There is no copy in {' or '.join(dict.fromkeys(absent))}.",
            step("Check the address, and that its disk is mounted."),
            step("Name the lost host as the inventory did, with {rebuild_from}."),
            step("If Hermes ran as another user there, write it as USER@HOST."),
            code="no_copy",
        )
    if len({each["copy_id"] for each in plans}) < len(plans) or len({each["home"] for each in plans}) < len(plans):
        raise StatedbError(
            "The copy fits several users of this host.", step("Name one with {hermes_user}."), code="several_stores"
        )
    return plans


def _homes_for(target: Destination, origin: LostHost, present: list[SentCopy], *, is_alone: bool) -> list[str]:
    """Returns the lost host's homes that go to this target. `is_alone` means that its user has no other here."""
    known = [home for home in dict.fromkeys(each.home for each in present) if place.usable(present, home)]
    expand = target.account.expand
    matching = [each for each in known if origin.home in (None, each, expand(each))]
    same = [each for each in matching if os.path.realpath(expand(each)) == target.home]
    if same or not is_alone or not known:
        return same
    if len(matching) == 1 or (matching and not target.home):
        return matching
    names = " or ".join(f"{origin.host}:{each}" for each in known)
    raise StatedbError(
        "It is not clear which home is meant.", step("Set {rebuild_from} to {}.", names), code="several_stores"
    )


def _plan(
    request: RebuildRequest, target: Destination, there: Place, copies: list[SentCopy], refusals: list[StatedbError]
) -> Planned:
    home = target.home or targets.home_for(target.account, copies[-1].home)
    store = targets.store_of(home, target.account, request.wanted)
    earlier = install.under_way(store, request.origin.host, request.restore_from)
    if earlier:
        lines = [f"{home} is being rebuilt from {there}; what is left will be done"]
        if earlier["state"] == install.DONE:
            lines = [f"{home} was rebuilt from {there} already, at {dates.text_of(install.last_step_at(store))}"]
        stores = list(earlier["stores"])
        return Planned(home=home, user=store.account.name, copy_id=earlier["copy"], stores=stores, summary=lines)
    install.require_unused(store)
    existing = services.existing(store, request.controls)
    services.require_control(store, request.controls, existing)
    chosen = _choose(request, there, copies)
    whole_home.require_hermes(store)
    names = [name for each in existing for name in each.names]
    lines = [f"Plan: rebuild {home}, as {store.account.name}, from {there}", *_describe(chosen)]
    lines.append(f"then start {', '.join(names)}" if names else "there is no service to start")
    if may_still_send(copies, store, there.user):
        refusals.extend(filter(None, [request.refusal_while_it_sends(copies[-1])]))
    elif has_just_sent(copies) and copies[-1].source.series == tags.UNNAMED:
        lines.append(
            f"WARNING: {request.origin.host} sent a copy {duration_text(max(0, time.time() - copies[-1].at))} ago. "
            "If it still runs, stop its gateway: two gateways must not share one bot."
        )
    stores = list(filter(formats.has_sessions, chosen.stores))
    return Planned(home=home, user=store.account.name, copy_id=chosen.copy.id, stores=stores, summary=lines)


def _choose(request: RebuildRequest, there: Place, copies: Sequence[SentCopy]) -> whole_home.Chosen:
    chosen = whole_home.choose(copies, request.until())
    if not chosen:
        first = f" Its first is from {dates.text_of(copies[0].at)}." if copies else ""
        raise StatedbError(f"{there} has no copy from that time or before.{first} Name a later time.", code="no_copy")
    # A new, empty Hermes under the old name sends copies too, and they are the newest.
    for earlier, key in place.collapses(copies):
        is_new = copies[-1].at - earlier.at < _RECENT_COLLAPSE and not request.restore_from
        left = copies[-1].messages_of(key)
        if is_new and key not in copies[-1].unwatched and earlier.stores[key].messages > 2 * left:
            raise StatedbError(
                f"In the newest copy, {key} has {counted(left, 'messages')}. At {dates.text_of(earlier.at)} it had "
                f"{earlier.stores[key].messages:,}.",
                step("To rebuild from then, add {options}.", restore_from=dates.exactly(earlier.at)),
                step("To take the newest, add {options}.", restore_from="latest"),
                code="copy_collapsed",
            )
    return chosen


def _describe(chosen: whole_home.Chosen) -> Iterator[str]:
    offers, files_at = chosen.stores, chosen.copy.files_at
    for key, offer in (each for each in offers.items() if formats.has_sessions(each[0])):
        span = offer.copy.stores[key]
        about = "" if offer.moment == span.until else "up to "
        yield f"{key}: {about}{counted(span.messages, 'messages')}, as of {dates.text_of(offer.moment)}"
    if others := formats.other_databases(offers):
        oldest = min(offers[key].moment for key in others)
        yield printable(f"{', '.join(first_of(others, _NAMES_SHOWN))}: as of {dates.text_of(oldest)} or later")
    if tables := [max(offer.moment, files_at) for key, offer in offers.items() if formats.is_files(key)]:
        yield f"settings, memories, skills and cron jobs: as of {dates.text_of(min(*tables, chosen.until))}"
    yield f"the rest of the home: as of {dates.text_of(files_at)}"
    yield "what the lost host did after that may happen twice; the result names that work"
    if not chosen.copy.is_complete:
        yield "WARNING: the host could not put everything into this copy."


def _profile(key: str) -> str:
    return os.path.basename(os.path.dirname(key)) or "default"
