"""Step 1: the verdict, the planned repair, and every refusal that can be known before anything is changed."""

from __future__ import annotations

import os
from collections.abc import Iterator

from ..catalog import history, members
from ..errors import BadSetting, NoSpace, StatedbError, reason_of
from ..findings import BLIND, DAMAGED, NOT_WRITABLE, SEARCH_DAMAGED, STALE_HANDLES, UNKNOWN, WIPED, ranked, settled
from ..health import probe
from ..health.result import Probe
from ..health.services import GATEWAY
from ..hermes import fence, homes, launches, repair_locks, service_discovery
from ..hermes.formats import StoredServices
from ..hermes.services import Services, is_in_use
from ..hermes.store import Store
from ..host import disk, files, holders, lease, mounts
from ..host.accounts import NeedsRoot
from ..next_step import name_of, step
from ..text import counted
from . import inputs, permissions, retired_wal
from .erasure import at_the_stop
from .files import planning as own_files
from .journal import Journal
from .operations import unsaved_turns
from .planned import FileFaults, Plan
from .settings import Settings

_REMEDIES = {
    WIPED: "bring back its history from the newest copy, with what was written since",
    DAMAGED: "salvage it, merged with any older copies",
    STALE_HANDLES: "save what the deleted files hold",
    NOT_WRITABLE: "mend owner and mode",
    SEARCH_DAMAGED: "keep every row, and build fresh search indexes",
}


def make(store: Store, settings: Settings) -> Plan:
    if store.is_files:
        return own_files.plan(store, settings)
    interrupted = any(journal.interrupted for journal in Journal.all(store))
    also = (Journal.unfinished(store) if interrupted else Journal.doubts(store)) + history.doubts(store)
    also += retired_wal.findings(store)
    file = files.identity(store.path)
    known = settings.damage if settings.damage and file and settings.damage["inode"] == file[1] else None
    depth = probe.QUICK if known else probe.BEFORE_A_REPAIR if settings.kind.repairs else probe.FULL
    result = probe.probe(store, depth, history.history(store), settings.controls, insist=True, also=also)
    if known:
        result = _with_damage(result, known)
    own = (each for each in result["findings"] if each not in also)
    in_the_file = [each for each in own if each["verdict"] in (DAMAGED, SEARCH_DAMAGED)]
    damage = None
    if file and in_the_file and result["depth"] == probe.FULL and settings.kind.repairs and not interrupted:
        damage = FileFaults(inode=file[1], findings=in_the_file, takes_writes=result["takes_writes"])
    try:
        if interrupted:
            require_resumable(store, settings)
            steps, refusals = ["finish the recovery that is under way or was interrupted"], []
        else:
            steps = _steps(store, settings, result)
            refusals = list(_refusals(store, settings, result)) if steps else []
            restart = f"restart {', '.join(result['services'])}" if result["services"] else "no service runs on it"
            steps += [restart] if steps else []
    except StatedbError as error:
        steps, refusals = [], [error]
    action, plan = ("recover", "; ".join(steps)) if steps else ("none", "nothing to do")
    if refusals:
        action, plan = "refuse", f"refused, and nothing was changed. {' '.join(map(str, refusals))}"
    found = probe.summary(result, with_advisories=False)
    lines = [f"{found}; {plan}"] if action == "none" else [found, f"Plan: {plan}"]
    lines += [f"Note: {each['message'].rstrip('.')}." for each in result["advisories"]]
    return {
        **result,
        "action": action,
        "plan": plan,
        "refusals": list(map(str, refusals)),
        "refusal_codes": [each.code for each in refusals],
        "reason": reason_of(*refusals) if refusals else None,
        "plan_lines": lines,
        "damage": damage,
        "diagnosis": None,
    }


def _with_damage(result: Probe, known: FileFaults) -> Probe:
    """A file that was damaged a moment ago is rebuilt whatever else a second full probe would find in it."""
    told = {(each["verdict"], each.get("table")) for each in known["findings"]}
    more = [each for each in result["findings"] if (each["verdict"], each.get("table")) not in told]
    found = ranked([*known["findings"], *more])
    return {**result, "findings": found, "verdict": found[0]["verdict"], "takes_writes": known["takes_writes"]}


def faults(result: Probe) -> list[str]:
    """Returns the verdicts on the store and its files. A gateway finding needs only the usual restart."""
    return list(dict.fromkeys(each["verdict"] for each in settled(result["findings"]) if each["check"] != GATEWAY))


def stop_refusals(running: Services, scan: holders.Scan, settings: Settings) -> list[StatedbError]:
    """Returns the reasons why the store's holders cannot be stopped. Called again just before the stop."""
    store, refusals = running.store, []
    for holder in running.foreign:
        can_be_ended = holder.handles and holder.process.uid == store.account.uid and not holder.process.container
        if not (settings.end_foreign_holders and can_be_ended):
            advice = "Do not close it, since the deleted files would go with it" if holder.stale else "Close it"
            steps = [step("To have it ended, add {options}.", end_foreign_holders=True)] if can_be_ended else []
            steps.append(step("If it is a service, name it in {services}, or set {stop_command} and {start_command}."))
            if running.gateway and running.gateway.process.pid == holder.process.pid and not holder.stale:
                advice = "It is a gateway, so statedb must be able to start it again"
                steps = [step("Set {stop_command} and {start_command}, or name its systemd unit in {services}.")]
            cause = f"{holder} uses the store and is no service of ours. {advice}."
            refusals.append(StatedbError(cause, *steps, code="foreign_holder"))
    hidden = (not holder.inspected or launches.is_in_a_container(holder.process) for holder in running.foreign)
    if not scan.complete and any(hidden):
        refusals.append(NeedsRoot("Only root can see what it is."))
    if denied := running.uncontrollable():
        refusals.append(NeedsRoot(f"{store.account.name} has no right to stop {', '.join(denied)}."))
    with store.account.acting():
        if repair_locks.are_held(store.path):
            refusals.append(StatedbError(repair_locks.AT_WORK.format(store.path), code="hermes_repairing"))
    return refusals


def require_resumable(store: Store, settings: Settings) -> None:
    """Refuse to finish an incident if its services cannot be started, since Hermes would then stay down."""
    unfinished = [journal for journal in Journal.of_profile(store) if journal.interrupted]
    for journal in (each for each in unfinished if each.needs_its_own_run):
        raise unfinished_upgrade(journal)
    require_startable(store, settings, [journal.data.get("services", {}) for journal in unfinished])


def unfinished_upgrade(journal: Journal) -> StatedbError:
    cause = f"The upgrade {journal.id} is under way or was interrupted, and Hermes' code may be half installed."
    if journal.kind.goes_back:
        return StatedbError(cause, step("To finish it, run {upgrade}.", go_back=True), code="upgrade_unfinished")
    return StatedbError(cause, step("To finish it, run {upgrade} again, with its commands."), code="upgrade_unfinished")


def require_startable(store: Store, settings: Settings, records: list[StoredServices]) -> None:
    by_command = any(record.get("command_homes") for record in records)
    if by_command and not settings.controls.start_command and not is_in_use(store):
        raise StatedbError(
            f"An interrupted recovery stopped Hermes with {name_of('stop_command')}, and Hermes is still stopped.",
            step("Set that and {start_command} as they were, or start Hermes by hand. Then run this again."),
            code="no_start_command",
        )
    if denied := [name for record in records for name in service_discovery.beyond_reach(record, settings.controls)]:
        raise NeedsRoot(f"An interrupted recovery has to start {', '.join(denied)}, which takes root.")


def bystanders(running: Services, paths: list[str]) -> list[StatedbError]:
    """Refuse if a process to be stopped also holds deleted files of a database that is not being recovered."""
    store = running.store
    with store.account.acting():
        profiles = homes.profiles(homes.split_profile(store.folder)[0])
    stores = list(map(store.sibling, profiles.values()))
    others = [*stores, *(each for main in stores for each in members.databases(main, search=False))]
    foreign = {holder.process.pid for holder in running.foreign}  # there is no stop unless these may be ended
    return [
        _at_stake(holder, other, is_same_profile=other.folder == store.folder)
        for other in (others if running or foreign else ())
        if other.path not in paths
        for holder in holders.scan(other.path).stale
        if running.ends(holder.process) or holder.process.pid in foreign
    ]


def _at_stake(holder: holders.Holder, other: Store, *, is_same_profile: bool) -> StatedbError:
    if is_same_profile:
        cause = f"{holder} also holds deleted files of {other.path}, which a stop would lose."
        first = step("Run {recover} first, for the whole profile in {}.", other.folder)
        return StatedbError(cause, first, code="other_profile_at_stake")
    what = f"profile {other.profile}" if other.has_sessions else f"{other.name} in profile {other.profile}"
    return StatedbError(
        f"{holder} also holds deleted files of {what}, which a stop would lose.",
        step(
            "Recover both in one run, with neither left out by {profiles}.",
            otherwise=step("Recover both in one run: add --all-profiles to {recover}."),
        ),
        code="other_profile_at_stake",
    )


def _require_sessions(store: Store, settings: Settings) -> None:
    if settings.kind.discards_all:
        raise BadSetting(
            f"Only the session store can be reset, and {store.path} is another database.",
            step("To go back to a copy of it, run {restore}.", files=[store.name]),
        )
    for option, is_set in (("sessions", settings.sessions), ("import_unsaved", settings.import_unsaved)):
        if is_set:
            raise BadSetting(f"{name_of(option)} is set, but {store.path} holds no conversations. Leave it out.")


def _steps(store: Store, settings: Settings, result: Probe) -> list[str]:
    if not store.has_sessions:
        _require_sessions(store, settings)
    kind, found, unsaved = settings.kind, faults(result), inputs.earlier_views(store)
    # What only Hermes' SQLite can judge does not stand in the way of an operation that would take damaged search.
    is_lenient = not kind.repairs and SEARCH_DAMAGED in kind.tolerates
    weighed = settled(result["findings"]) if is_lenient else result["findings"]
    for unread in (each for each in weighed if each["verdict"] == UNKNOWN and NOT_WRITABLE not in found):
        if unread["check"] in BLIND or result["verdict"] == UNKNOWN or not kind.repairs:
            message = f"The verdict is unknown: {unread['message'].rstrip('.')}."
            raise NeedsRoot(message) if unread["check"] == "handles" else StatedbError(message, code=unread["code"])
    if kind.repairs:
        if NOT_WRITABLE in found:
            changes = permissions.mend(store, settings.named_home, dry_run=True)
            return [f"{_REMEDIES[NOT_WRITABLE]} ({'; '.join(changes)}), then probe it again"]
        # Any other repair rebuilds the search indexes too.
        known = [each for each in found if each in _REMEDIES]
        needed = [each for each in known if each != SEARCH_DAMAGED or len(known) == 1]
        steps = [_REMEDIES[each] for each in needed]
        if unsaved:
            steps.append("bring in what an earlier run saved of deleted files")
        if not steps and any(each["check"] == GATEWAY for each in result["findings"]):
            steps.append("give the gateway its store")
        if settings.import_unsaved:
            steps += _import_step(store, is_sound=not steps)
        return steps
    if not set(found) <= set(kind.tolerates) or (unsaved and not kind.takes_deleted_files):
        has_fault = settled(result["findings"])
        state = f"is not fit for this ({result['verdict']})" if has_fault else "has rows in deleted files"
        raise StatedbError(f"{store.path} {state}.", step("Run {recover} first."), code="recover_first")
    if kind.erases and not found and at_the_stop.is_done(store, settings.sessions):
        return []
    chosen, named = inputs.chosen_copy(store, settings), inputs.named(store, settings)
    if kind.undoes and not named:
        return []
    work = kind.purpose.format(chosen or settings.upload_label or next(iter(named), ""))
    return [work, *(f"note that {each[0].lower()}{each[1:].rstrip('.')}" for each in (chosen.gaps if chosen else ()))]


def _is_on_another_mount(folder: str, store: Store) -> bool:
    """Whether none of the places for incidents can take a hard link from there."""
    places = (disk.nearest(each) for each in store.incident_folders)
    return not store.has_sessions and all(mounts.of(each) != mounts.of(folder) for each in places)


def _import_step(store: Store, *, is_sound: bool) -> list[str]:
    if not store.runtime.is_hermes:
        raise StatedbError(
            "Only Hermes can store the unsaved turns, and its interpreter was not found.",
            step("Set {hermes_python}."),
            code="no_interpreter",
        )
    if not is_sound:
        return ["bring in any turns that Hermes set aside"]
    count = store.runtime.call(unsaved_turns.count_for_live, store.path, store.folder, inputs.turns_done(store))
    return [f"bring in {counted(count, 'turns')} that Hermes set aside"] if count else []


def _refusals(store: Store, settings: Settings, result: Probe) -> Iterator[StatedbError]:
    yield from filter(None, [fence.refusal(store)])
    scan, folder, owner = service_discovery.lasting(store), disk.nearest(os.path.dirname(store.path)), result["owner"]
    yield from stop_refusals(service_discovery.running(store, settings.controls, scan), scan, settings)
    if NOT_WRITABLE in faults(result):
        return
    with store.account.acting():
        try:
            for place, needed in disk.recovery_needs(store.path, store.work_dir).items():
                disk.require(place, needed, "a recovery")
        except NoSpace as error:
            elsewhere = step("A folder on another disk can take most of it: set {work_dir}.")
            yield NoSpace(error.cause, *error.steps, elsewhere)
            return
        if os.path.exists(store.path) and os.stat(store.path).st_uid != store.account.uid:
            by_hand = step("Run this as {}.", owner)
            yield StatedbError(
                f"The store belongs to {owner}, but the work would run as {store.account.name}, and could not keep "
                "its owner.",
                step("Log in as {} or with sudo, and set {hermes_user}.", owner, otherwise=by_hand),
                code="wrong_user",
            )
        for place in filter(None, (folder, store.work_dir)):
            # Above a deleted home, the user may not be able to try it.
            if store.account.may_write(place) and not disk.has_hard_links(place):
                yield StatedbError(
                    f"{place} is on {disk.filesystem_type(place)}, which has no hard links, and a safe swap "
                    "needs them. Move that folder to a Linux filesystem, then run this again. Meanwhile, "
                    "`statedb recover` can write the recovered store to a new file.",
                    code="no_hard_links",
                )
        if _is_on_another_mount(folder, store):
            yield StatedbError(
                f"{store.path} is on another filesystem than its profile, and a safe swap needs one for both. "
                "Meanwhile, `statedb recover` can write the recovered database to a new file.",
                code="no_hard_links",
            )
        if not scan.complete and not lease.supported(folder):
            kind = disk.filesystem_type(folder)
            yield NeedsRoot(f"{kind} has no leases, so only root can prove that nobody holds the store.")
