"""The steps of a move. The role takes them in this order, and gives each the other host's last `standing`."""

from __future__ import annotations

import base64
import os
from collections.abc import Callable

from ...errors import BadSetting, StatedbError, explain
from ...hermes import discovery, homes
from ...hermes.store import Store, make
from ...host import accounts, containers
from ...next_step import name_of, step
from .. import targets
from . import new_host, old_host, serving, withdrawing
from .formats import COPYING, MERGING, Standing
from .site import MoveAnswer, MoveRequest, Site

PLAN_OLD, PLAN_NEW = "plan_old", "plan_new"

_Work = Callable[[Site, Standing, bytes], MoveAnswer]
_ON_THE_OLD_HOST: dict[str, _Work] = {
    "begin": lambda site, new, _: old_host.begin(site, new),
    "send": lambda site, new, _: old_host.send(site, new),
    "stop": lambda site, new, _: old_host.stop(site, new),
    "release": lambda site, new, _: old_host.release(site, new),
    "finish": lambda site, new, _: old_host.finish(site, new),
    "resume": lambda site, new, _: _resume(site, new or None),
    "take_back": lambda site, _, piece: old_host.take_back(site, piece),
    "merge_back": lambda site, new, _: _merge_back(site, new),
}
_ON_THE_NEW_HOST: dict[str, _Work] = {
    "prepare": lambda site, *_: new_host.prepare(site),
    "receive": lambda site, _, piece: new_host.receive(site, piece),
    "check": lambda site, *_: new_host.check(site),
    "start": lambda site, old, _: serving.start(site, old),
    "withdraw": lambda site, old, _: withdrawing.withdraw(site, old or None),
    "begin_back": lambda site, old, _: withdrawing.send_back(site, old, is_first=True),
    "send_back": lambda site, old, _: withdrawing.send_back(site, old, is_first=False),
    "forget_merged": lambda site, old, _: withdrawing.forget_merged(site, old),
}
ALL = (PLAN_OLD, PLAN_NEW, *_ON_THE_OLD_HOST, *_ON_THE_NEW_HOST)

_NOT_FOR_ROOT_TO_MEND = ("bad_setting", "home_in_use", "home_moved", "fenced", "no_space", "other_run")


def take(name: str, request: MoveRequest, other: Standing | None = None, piece: str | None = None) -> MoveAnswer:
    """After the plan, `request` names the home and the user that it has found."""
    containers.insist()  # a container that a glance has missed would be neither fenced nor started
    if name in (PLAN_OLD, PLAN_NEW):
        return _survey(name, request, other)
    site = site_of(request, is_new=name in _ON_THE_NEW_HOST)
    if name == "prepare":
        targets.make_home(site.home.folder, site.home.account)
        site = site_of(request, is_new=True)
    with site.locked():
        return {**_ON_THE_OLD_HOST, **_ON_THE_NEW_HOST}[name](site, other or {}, base64.b64decode(piece or ""))


def site_of(request: MoveRequest, *, is_new: bool) -> Site:
    wanted = request.wanted
    if not wanted.home:
        raise StatedbError("This step needs the home that the plan has found.", code="bad_usage")
    account = accounts.by_name(wanted.user) if wanted.user else accounts.current()
    if is_new:
        return Site(targets.store_of(account.expand(wanted.home), account, wanted), request)
    return Site(discovery.store_at(os.path.join(wanted.home, homes.STORE), wanted), request)


def _resume(site: Site, new: Standing | None) -> MoveAnswer:
    if old_host.record_of(site)["state"] != MERGING:
        return old_host.resume(site, new)
    from . import merging

    return merging.finish(site)


def _merge_back(site: Site, new: Standing) -> MoveAnswer:
    from . import merging  # a host compiles what a call imports, and four calls fall into the outage

    return merging.merge_back(site, new)


def _survey(name: str, request: MoveRequest, old: Standing | None) -> MoveAnswer:
    """It is shaped like discovery's result: a refusal is no failure, since root may yet be able to do it."""
    answer = MoveAnswer(
        stores=[], homes=[], not_checked=[], ran_as=accounts.current().name, problem=None, code=None, needs_root=False
    )
    try:
        if name == PLAN_OLD:
            site = Site(_old_home(request), request)
            answer.update(old_host.survey(site))
        elif old:
            site = Site(_new_home(request, old), request)
            answer.update(new_host.survey(site, old))
        else:
            raise StatedbError("The new host's plan needs the old host's standing.", code="bad_usage")
        # Later on Hermes may be down, and nothing must keep the run from starting it.
        if answer["summary"] and (old or answer["standing"])["state"] == COPYING:
            answer["summary"] += _about_engines(site.home)
    except (StatedbError, OSError) as error:
        refusal = explain(error)
        may_help = not accounts.is_root() and refusal.code not in _NOT_FOR_ROOT_TO_MEND
        return {**answer, "problem": str(refusal), "code": refusal.code, "needs_root": may_help}
    stores = [{"path": each.path, "profile": each.profile, "user": each.account.name} for each in site.stores()]
    return {**answer, "stores": stores, "needs_root": not accounts.is_root() and bool(containers.installed())}


def _about_engines(home: Store) -> list[str]:
    """A container that is not seen is not fenced. A daemon that is off is common on a host with a native Hermes."""
    searches = containers.searches
    off = set() if home.installation else searches.failing
    is_a_containers = containers.is_on_a_volume(home.folder) or not home.account.has_entry
    for engine in sorted((searches.unanswered - searches.failing) | (off if is_a_containers else set())):
        cause = f"{engine} did not list its containers, and one of them may start Hermes."
        raise StatedbError(f"{cause} Check `{engine} ps`, then run this again.", code="timed_out")
    return [
        f"WARNING: {each} does not answer. If it has a container for this home, start it first." for each in sorted(off)
    ]


def _old_home(request: MoveRequest) -> Store:
    wanted = request.wanted
    found = discovery.find_homes(wanted.user, wanted.home)
    if others := discovery.other_users(found, narrowed=bool(wanted.user or wanted.home)):
        raise accounts.NeedsRoot(f"Only root can reach the Hermes of {', '.join(others)}.")
    if not found:
        remedy = step("Check {move_from}, or name the home with {hermes_home}.")
        raise StatedbError(f"{request.move_from} has no Hermes home.", remedy, code="no_home")
    if len(found) > 1:
        cause = f"{request.move_from} has several homes: {', '.join(home for home, _ in found)}."
        raise StatedbError(cause, step("Name one with {hermes_home}."), code="several_stores")
    folder, account = found[0]
    if homes.split_profile(folder)[0] != folder:
        raise BadSetting(f"{name_of('hermes_home')} names a profile, and only a whole home can move. Name the home.")
    discovery.require_fit_for_root(folder, account)
    discovery.work_folder(wanted.work_dir, account)
    return make(folder, account, wanted)


def _new_home(request: MoveRequest, old: Standing) -> Store:
    """Without a sign of Hermes on this host, it goes to the user of the same name."""
    found = targets.find(request.wanted)
    namesakes = [each for each in found if each.account.name == old["user"]]
    if len(found) > 1 and len(namesakes) == 1 and all(each.is_guess for each in found):
        found = namesakes
    if len(found) != 1 or (found[0].is_guess and not namesakes and not request.wanted.home):
        raise StatedbError(
            f"It is not clear where on {request.move_to} the home belongs.",
            step("Set {hermes_user} and {hermes_home} for that host."),
            code="several_stores",
        )
    account, home, _ = found[0]
    if not (accounts.is_root() or account.uid == os.geteuid()):
        raise accounts.NeedsRoot(f"Only root can make the home of {account.name}.")
    as_before = "~" + old["home"][len(old["user_home"]) :] if old["home"].startswith(old["user_home"] + "/") else None
    return targets.store_of(home or targets.home_for(account, as_before or old["home"]), account, request.wanted)
