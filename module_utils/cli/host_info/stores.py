"""Finding the stores of a host, and whether that takes root."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TypedDict, cast

from ...errors import BadSetting, StatedbError
from ...hermes import discovery, homes, launches, places
from ...hermes.store import Store, Wanted, make
from ...host import accounts, containers, files, holders, mounts, processes
from ...host.accounts import Account, NeedsRoot
from ...next_step import advice, step
from ...recovery.store_probe import ever_had_a_store

Described = Mapping[str, object]  # what the module returns for one store; the fields depend on what was asked


class FoundHome(TypedDict):
    home: str
    user: str
    stores: list[str]


class HostSurvey(TypedDict):
    stores: list[Described]
    others: list[Described]  # the profiles' other databases, and their files
    homes: list[FoundHome]
    needs_root: bool  # if so, survey the host again as root
    problem: str | None
    code: str | None
    ran_as: str
    not_checked: list[str]
    warnings: list[str]


def survey(
    wanted: Wanted,
    describe: Callable[[list[Store]], Sequence[Described | None]],
    describe_others: Callable[[Store], Sequence[Described]] = lambda _: (),
    *,
    to_restore: bool = False,
) -> HostSurvey:
    """`describe` gives None for a session store that is not meant. `describe_others` is called after it, and also for
    a profile that has no session store."""
    found = discovery.find_homes(wanted.user, wanted.home)
    others = discovery.other_users(found, narrowed=bool(wanted.user or wanted.home))
    is_blind = processes.are_hidden() and not (wanted.user or wanted.home)
    needs_root = bool(others) or is_blind or not (found or accounts.is_root())
    unseen = [str(NeedsRoot(f"The Hermes of {', '.join(others)} was not looked at."))] if others else []
    mine = [(home, account) for home, account in found if accounts.is_root() or account.uid == os.geteuid()]
    for home, account in mine:
        with account.acting():
            # A home that cannot be entered at all is reported as a finding on its own store.
            if homes.hides_profiles(home) and os.access(home, os.X_OK, effective_ids=True):
                unseen.append(f"{account.name} cannot list the profiles in {home}/profiles. Give it back to that user.")
    was_slow, stores, problem = bool(containers.searches.passed_over), [], None
    try:
        stores = _stores(mine, wanted, unseen)
    except StatedbError as error:
        problem = error
    if was_slow and not _are_native(stores):
        containers.insist()
        return survey(wanted, describe, describe_others, to_restore=to_restore)
    unseen += [
        f"{each} did not list its containers. Check `{each} ps`." for each in sorted(containers.searches.unanswered)
    ]
    warnings = _on_slow_engines(wanted)
    every = stores
    # A restore keeps stores that never seem to have existed, since a lost disk leaves no trace of them.
    if not (to_restore and (wanted.profiles or len(stores) == 1)):
        stores = list(filter(ever_had_a_store, stores))
    pairs = zip(stores, describe(stores))
    described: list[Described] = [{**facts, **_identify(store)} for store, facts in pairs if facts is not None]
    beside: list[Described] = [{**_identify(store), **facts} for store in every for facts in describe_others(store)]
    codes = [code for each in (*described, *beside) for code in cast("list[str]", each.get("refusal_codes", []))]
    if not accounts.is_root():
        needs_root |= NeedsRoot.code in codes or any(map(_shows_more_to_root, stores))
    return HostSurvey(
        stores=described,
        others=beside,
        homes=[] if problem else [_home(home, account) for home, account in mine],
        needs_root=needs_root,
        problem=str(problem) if problem else None,
        code=problem.code if problem else None,
        ran_as=accounts.current().name,
        not_checked=unseen,
        warnings=warnings,
    )


def _are_native(stores: list[Store]) -> bool:
    """True if Hermes is installed on the host for these stores. Otherwise it may be in a container."""
    runtimes = [each.runtime for each in [each for each in stores if files.may_exist(each.path)] or stores]
    return bool(runtimes) and all(
        each.is_hermes and not containers.IN_IMAGE.fullmatch(each.python) for each in runtimes
    )


def _on_slow_engines(wanted: Wanted) -> list[str]:
    if wanted.home:
        return []
    return [
        f"{each} was slow to list its containers, and was not waited for, since nothing shows that a Hermes is in one. "
        + advice("If a stopped container has a Hermes home, name that home with {hermes_home}.")
        for each in sorted(containers.searches.passed_over)
    ]


def _stores(found: list[tuple[str, Account]], wanted: Wanted, unseen: list[str]) -> list[Store]:
    if not found:
        usual = f"{wanted.user}'s ~/.hermes" if wanted.user else "any user's ~/.hermes, or in any running Hermes"
        limit = "" if accounts.is_root() else f" that {accounts.current().name} may use without root"
        steps = [step("Set {hermes_home}, or take this host out of the group.")]
        if wanted.offsite:
            steps.append(step("If the home is lost, run {rebuild}."))
        raise StatedbError(f"No Hermes home{limit} was found in {wanted.home or usual}.", *steps, code="no_home")
    stores = []
    known: set[str] = set()
    for home, account in found:
        profiles = places.profiles(home, account)
        known.update(profiles)
        discovery.work_folder(wanted.work_dir, account)
        for name, folder in profiles.items():
            if wanted.profiles and name not in wanted.profiles:
                continue
            store = make(os.path.realpath(folder), account, wanted)
            if _leads_out_of_reach(store, home):
                unseen.append(f"{folder} is a link to {store.folder}, which {account.name} cannot reach. Remove it.")
                continue
            discovery.require_fit_for_root(folder, account)
            stores.append(store)
    if unknown := [name for name in wanted.profiles if name not in known]:
        raise BadSetting(
            f"There is no profile {unknown[0]!r} here, only {', '.join(sorted(known))}.", step("Correct {profiles}.")
        )
    return list({store.path: store for store in stores}.values())


def _leads_out_of_reach(store: Store, home: str) -> bool:
    """Later calls get the profile's real path, and would open a way to it as to a container's own home."""
    root = homes.split_profile(store.folder)[0]
    if mounts.is_within(store.folder, home) or root == homes.split_profile(home)[0]:
        return False
    return bool(discovery.as_in_its_container(store.account._replace(passages=()), root).passages)


def _home(home: str, account: Account) -> FoundHome:
    with account.acting():
        folders = homes.profiles(home).values()
    paths = [os.path.realpath(os.path.join(folder, homes.STORE)) for folder in folders]
    return FoundHome(home=home, user=account.name, stores=paths)


def _shows_more_to_root(store: Store) -> bool:
    """Only root can ask a container engine, or inspect another user's process."""
    scan = holders.scan(store.path)
    if any(not holder.inspected for holder in scan.holders):
        return True
    if not containers.installed():
        return False
    return not store.runtime.is_hermes or any(launches.is_in_a_container(each.process) for each in scan.holders)


def _identify(store: Store) -> Described:
    return {
        "path": store.path,
        "home": store.folder,
        "profile": store.profile,
        "user": store.account.name,
        "label": homes.label(homes.split_profile(store.folder)[0], store.account),
        "hermes_python": store.runtime.hermes_python,
    }
