"""Finds where a home is to be rebuilt, and for which user. A new host has Hermes installed, but perhaps no home."""

from __future__ import annotations

import os
import shutil
from typing import NamedTuple

from ..errors import BadSetting, StatedbError
from ..hermes import discovery, homes, in_container, launches, service_discovery
from ..hermes.store import Store, Wanted, make
from ..host import accounts, containers, files, routes
from ..host.accounts import Account
from ..host.systemd import Manager
from ..next_step import name_of, step

_FIRST_PERSON, _NOBODY = 1000, 65534


class Destination(NamedTuple):
    account: Account
    home: str | None  # None means where the lost host had it
    is_guess: bool = False  # nothing on this host shows that Hermes belongs to this user


def find(wanted: Wanted) -> list[Destination]:
    """Goes by the inventory, then by the units, containers and empty homes that are there, and then by the users."""
    named = accounts.by_name(wanted.user) if wanted.user else None
    signs, home = _signs(), (wanted.home or "").strip()
    # A new host may show no sign of a container yet, so only an install on the host spares the wait for an engine.
    is_native = not containers.IN_IMAGE.fullmatch(wanted.python) if wanted.python else _has_launcher(named)
    if containers.searches.passed_over and not (signs or is_native) and containers.insist():
        signs = _signs()
    if containers.searches.unanswered and not (signs or is_native):
        engine = min(containers.searches.unanswered)
        raise StatedbError(
            f"{engine} did not list its containers, and Hermes may be in one. Check `{engine} ps`.",
            step("If Hermes is in no container here, name its interpreter with {hermes_python}."),
            code="timed_out",
        )
    people = [named] if named else _people()
    if not home:
        found = [Destination(account, home) for home, account in signs.items() if not named or named.uid == account.uid]
        return found or [Destination(each, None, not named) for each in people]
    if not (os.path.isabs(home) or home.startswith("~")):
        raise BadSetting(f"{name_of('hermes_home')} is {home!r}. Give a full path, or one that starts with ~.")
    # A place that is refused keeps its links, so that `store_of` refuses it if a copy is to go there.
    found = [Destination(each, _resolved_if_allowed(each, home), not named) for each in people]
    known = [Destination(named or signs[each.home], each.home) for each in found if each.home in signs]
    return list(dict.fromkeys(known)) or found


def home_for(account: Account, path: str) -> str:
    """Expands and resolves the place of a home. Root helps to make a home, so a user's link may only lead to where the
    account could make it alone."""
    route = routes.to(account.expand(path))
    if not (accounts.is_root() or account.uid == os.geteuid()):
        return route.end  # root will be asked, and can tell
    others = sorted(route.users - {routes.ANYONE})
    if not account.uid and (others or route.links):
        who = accounts.by_uid(others[0]).name if others else "another user"
        raise BadSetting(
            f"{path} would be rebuilt as root, but {who} can change where that path leads.",
            step("Name the user of this Hermes with {hermes_user}, or a folder of root's with {hermes_home}."),
        )
    if route.links and not account.may_make(route.end):
        raise StatedbError(
            f"{route.links[0].path} is a link that leads to {route.end}, where {account.name} may not write. Nothing "
            f"was changed. Remove the link, or give that folder to {account.name} if the home belongs there.",
            code="bad_path",
        )
    return route.end


def store_of(home: str, account: Account, wanted: Wanted) -> Store:
    """Returns the store at the top of a home that may still be missing or empty."""
    home = home_for(account, home)
    if not wanted.home:
        _require_roots_word(home, account)
    found = in_container.find(empty_too=True, about=[home])
    inside = next((each for each in found if each.root == home and each.is_hermes), None)
    if inside:
        if inside.account and inside.account.uid != account.uid and not wanted.user:
            raise BadSetting(
                f"{home} is the home of container {inside.container.name}, which does not run as {account.name}.",
                step("Name its user with {hermes_user}, or another place with {hermes_home}."),
            )
        account = account._replace(gid=inside.account.gid) if inside.account else account
        account = account.reaching(home) if os.path.isdir(home) else account
    discovery.work_folder(wanted.work_dir, account)
    return make(home, account, wanted, path=os.path.join(home, homes.STORE), container=inside)


def make_home(home: str, account: Account) -> None:
    if account.give_folder(home):
        return
    if not os.path.isdir(home):
        with account.acting():
            files.make_folder(home)
    elif account.needs_switch and not account.may_write(home):
        with routes.pinned(home) as folder:
            if not os.stat(folder).st_uid and not os.listdir(folder):
                os.chown(folder, account.uid, account.gid)  # Docker made it, for a bind mount


def _resolved_if_allowed(account: Account, path: str) -> str:
    try:
        return home_for(account, path)
    except StatedbError:
        return account.expand(path)


def _require_roots_word(home: str, account: Account) -> None:
    """A copy and a user's unit both name a home, and the Hermes user wrote both. Root gives no folder on their word."""
    if (
        not account.needs_switch
        or account.may_make(home)
        or _in_containers().get(home, accounts.current()).uid == account.uid
    ):
        return
    named = [os.path.join(account.home, ".hermes")] if account.has_entry else []
    for unit in Manager().installed(homes.UNIT_PATTERN):
        if unit.user in (account.name, str(account.uid)) and "HERMES_HOME" in unit.environment:
            named.append(homes.split_profile(os.path.normpath(unit.environment["HERMES_HOME"]))[0])
    if not any(route.end == home and not route.links for route in map(routes.to, named)):
        raise BadSetting(
            f"The home would be rebuilt in {home}, where {account.name} may not write. Nothing was changed.",
            step("If it belongs there, add {options}, and root will make that folder.", hermes_home=home),
        )


def _in_containers() -> dict[str, Account]:
    found = in_container.find(empty_too=True)
    return {each.root: each.account or accounts.current() for each in found if each.is_hermes}


def _signs() -> dict[str, Account]:
    found = _in_containers()
    users = accounts.everyone() if accounts.is_root() else [accounts.current()]
    for manager in (Manager(), *map(Manager, users)):
        for unit in manager.installed(homes.UNIT_PATTERN):
            folder = launches.runs_hermes(unit.argv) and service_discovery.folder_of(unit)
            if folder:
                found.setdefault(homes.split_profile(folder)[0], accounts.by_name(unit.user))
    return {**dict(discovery.find_homes(None, None)), **found}


def _has_launcher(named: Account | None) -> bool:
    launchers = (os.path.join(each.home, ".local", "bin", "hermes") for each in ([named] if named else _people()))
    return bool(shutil.which("hermes")) or any(map(os.path.exists, launchers))


def _people() -> list[Account]:
    others = [each for each in accounts.everyone() if _FIRST_PERSON <= each.uid < _NOBODY] if accounts.is_root() else []
    return [accounts.current(), *others]
