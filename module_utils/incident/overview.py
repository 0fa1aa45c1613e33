"""Every store on a host, in one call: a round trip costs Ansible more than most of this does."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import dates
from ..errors import StatedbError
from ..health import probe
from ..hermes import census, discovery, homes
from ..hermes.store import Store
from ..host import accounts, holders
from ..host.accounts import Account
from ..remedies.recipe import COMPACT, MERGE, RECOVER, RESTORE
from ..snapshots import candidates, manifests
from ..sqlitefile.pages import SIDECARS
from . import outcome, plan
from .settings import Settings

NONE, PLAN = "none", "plan"


class Wanted(NamedTuple):
    """What the inventory narrows the search to."""

    user: str | None = None
    home: str | None = None
    python: str | None = None
    profiles: Sequence[str] = ()
    work_dir: str | None = None


def survey(wanted: Wanted, settings: Settings, examine: str) -> dict[str, Any]:
    """`examine` is none, a probe's depth, or plan. `needs_root` asks for another call, as root."""
    found = discovery.find_homes(wanted.user, wanted.home)
    others = discovery.other_users(found, narrowed=bool(wanted.user or wanted.home))
    needs_root = bool(others) or not (found or accounts.is_root())
    unseen = [f"The Hermes of {', '.join(others)} was not looked at. {plan.NEEDS_ROOT}"] * bool(others)
    mine = [(home, account) for home, account in found if accounts.is_root() or account.uid == os.geteuid()]
    try:
        stores = _stores(mine, wanted)
        # After a lost disk there is no trace of the store that is to be restored.
        stores = [
            each
            for each in stores
            if _ever_had_a_store(each) or (settings.operation == RESTORE and (wanted.profiles or len(stores) == 1))
        ]
        _require_one_store(stores, wanted, settings, examine)
    except StatedbError as error:
        return {"stores": [], "homes": [], "needs_root": needs_root, "problem": str(error), "not_checked": unseen}
    described = [_describe(store, settings, examine) for store in stores]
    needs_root |= (
        any(plan.NEEDS_ROOT in refusal for each in described for refusal in each.get("refusals", ()))
        and not accounts.is_root()
    )
    its_homes = [{"home": home, "user": account.name} for home, account in mine]
    return {"stores": described, "homes": its_homes, "needs_root": needs_root, "problem": None, "not_checked": unseen}


def _stores(found: list[tuple[str, Account]], wanted: Wanted) -> list[Store]:
    if not found:
        place = wanted.home or (
            f"{wanted.user}'s ~/.hermes" if wanted.user else "any user's ~/.hermes, or in any running Hermes"
        )
        limit = "" if accounts.is_root() else f" that {accounts.current().name} may use without root"
        raise StatedbError(
            f"No Hermes home{limit} was found in {place}. Set statedb_hermes_home, or take this host out of the group."
        )
    stores = []
    known: set[str] = set()
    for home, account in found:
        with account.acting():
            profiles = homes.profiles(home)
        known.update(profiles)
        work_dir = discovery.work_folder(wanted.work_dir, account)
        for name, folder in profiles.items():
            if not wanted.profiles or name in wanted.profiles:
                path = os.path.join(folder, homes.STORE)
                stores.append(Store(os.path.realpath(path), os.path.realpath(folder), account, wanted.python, work_dir))
    unknown = [name for name in wanted.profiles if name not in known]
    if unknown:
        raise StatedbError(
            f"There is no profile {unknown[0]!r} here, only {', '.join(sorted(known))}. Correct statedb_profiles."
        )
    return list({store.path: store for store in stores}.values())


def _require_one_store(stores: list[Store], wanted: Wanted, settings: Settings, examine: str) -> None:
    """A file belongs to one store, and nobody should reset or roll back several by an oversight."""
    wanted_copy = settings.restore_from or ""
    names_a_file = settings.upload_label or ("/" in wanted_copy and not dates.end_of(wanted_copy))
    if examine != PLAN or len(stores) < 2:
        return
    if (settings.operation in (RESTORE, MERGE) and names_a_file) or (
        settings.operation not in (RECOVER, COMPACT) and not wanted.profiles
    ):
        raise StatedbError(
            f"This host has several stores ({', '.join(store.path for store in stores)}). Say which is meant, with "
            "statedb_profiles and statedb_hermes_home. Nothing was changed."
        )


def _ever_had_a_store(store: Store) -> bool:
    if any(os.path.lexists(store.path + suffix) for suffix in ("", *SIDECARS)) or holders.scan(store.path).holders:
        return True
    if not store.account.may_write(store.folder) and os.path.isdir(store.folder) and not accounts.is_root():
        return True  # nobody can say
    with store.account.acting():
        return bool(candidates.find(store.path, store.folder, store.account.home))


def _describe(store: Store, settings: Settings, examine: str) -> dict[str, Any]:
    if examine == PLAN:
        examined = {**plan.make(store, settings), "latest": outcome.latest(store)}
    elif examine == NONE:
        examined = {"services": census.running(store, settings.controls, holders.scan(store.path)).names}
    else:
        examined = probe.probe(store, examine, manifests.history(store), settings.controls)
    return {
        **examined,
        "path": store.path,
        "home": store.folder,
        "profile": store.profile,
        "user": store.account.name,
        "label": homes.label(homes.split_profile(store.folder)[0], store.account),
        "hermes_python": store.runtime.python if store.runtime.is_hermes else None,
    }
