"""Keeps units, containers and cron jobs from starting, also at a boot, and undoes that exactly. What runs goes on.

A `tag` names one set of blocks. They are found again by it, so no list that a user could edit steers root."""

from __future__ import annotations

import glob
import os
import shlex
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress

from ..errors import StatedbError
from . import accounts, containers, crontabs, files, programs, records
from .accounts import Account
from .containers import Container
from .formats import RestartPolicies
from .systemd import Manager

_FORMAT = 1
_SYSTEM_UNITS = "/etc/systemd/system"
_POLICIES = "/var/lib/statedb-fences"

# A drop-in outlasts Hermes' rewriting of its unit file, where a mask would not. It names itself, so removing it is
# enough, without a reload.
_DROP_IN = """# statedb keeps this unit from starting for as long as this file exists.
[Unit]
AssertPathExists=!{}
"""


def unit_folder(owner: Account | None) -> str:
    return os.path.join(owner.home, ".config/systemd/user") if owner else _SYSTEM_UNITS


def block_units(tag: str, names: Collection[str], owner: Account | None) -> None:
    """`owner` is None for the system's units."""
    with _as(owner):
        for name in names:
            path = _drop_in(unit_folder(owner), name, tag)
            _write_for_all(path, os.fsencode(_DROP_IN.format(path.replace("%", "%%"))))
    if names:
        Manager(owner).reload()


def can_block(container: Container) -> bool:
    """At a boot, podman starts only the containers whose policy is `always`."""
    return container.restart_policy != "always" or _can_change_its_policy(container)


def block_containers(tag: str, chosen: Collection[Container]) -> None:
    changeable = [each for each in chosen if each.restart_policy and _can_change_its_policy(each)]
    if changeable:
        policies = {**{each.id: each.restart_policy for each in changeable}, **_policies(tag)}
        _write_for_all(_policy_file(tag), files.json_bytes(RestartPolicies(format=_FORMAT, policies=policies)))
    for each in changeable:
        containers.change(each, ["update", "--restart=no", each.id])


def cron_users(account: Account) -> list[str]:
    """Returns whose crontabs may start this user's programs, as far as we can change them."""
    return [*([account.name] if account.has_entry else []), *(["root"] if account.needs_switch else [])]


def unblocked(tag: str, lines: Sequence[str]) -> list[str]:
    return [line.removeprefix(_comment(tag)) for line in lines]


def block_lines(tag: str, user: str, lines: Sequence[str], chosen: Collection[int]) -> None:
    """`lines` is that user's crontab as it is now."""
    wanted = [_comment(tag) + line if at in chosen else lines[at] for at, line in enumerate(unblocked(tag, lines))]
    if wanted != list(lines):
        crontabs.write(wanted, user)


def remove(tag: str, account: Account) -> None:
    for user, lines in _blocked_tables(tag, account):
        crontabs.write(unblocked(tag, lines), user)
    for owner in (None, account):
        found = _drop_ins(tag, owner)
        if found and not (owner or accounts.is_root()):
            raise accounts.NeedsRoot(f"Only root can remove {found[0]}.")
        with _as(owner):
            for path in found:
                _remove_with_its_folder(path)
        if found:
            with suppress(StatedbError):  # it only keeps systemctl from warning of a changed file
                Manager(owner).reload()
    if policies := _policies(tag):
        if not accounts.is_root():
            raise accounts.NeedsRoot("Only root can give the containers their restart policies back.")
        present = containers.everything()
        silent = containers.searches.unanswered | containers.searches.failing
        # A container that is gone needs nothing, but one that cannot be seen does.
        if silent and not present:
            cause = f"{', '.join(sorted(silent))} does not answer, so Hermes' containers cannot be released."
            raise StatedbError(f"{cause} Start it, then run this again.", code="service_command_failed")
        for each in (each for each in present if each.id in policies):
            containers.change(each, ["update", f"--restart={policies[each.id]}", each.id])
        _remove_with_its_folder(_policy_file(tag))


def commands_to_remove(tag: str, account: Account) -> Iterator[str]:
    """Yields what does the work of `remove` by hand."""
    paths = [*_drop_ins(tag, None), *_drop_ins(tag, account)]
    if policies := _policies(tag):
        paths.append(_policy_file(tag))
        for each in (each for each in containers.everything() if each.id in policies):
            yield shlex.join([each.engine, "update", f"--restart={policies[each.id]}", each.name])
    with suppress(StatedbError):
        for user, _ in _blocked_tables(tag, account):
            crontab = shlex.join(crontabs.command(user))
            yield f"{crontab} -l | sed 's/^{_comment(tag)}//' | {crontab} -"
    if paths:
        yield shlex.join(["rm", *paths])


def _comment(tag: str) -> str:
    return f"#statedb-fence-{tag} "


def _blocked_tables(tag: str, account: Account) -> Iterator[tuple[str, list[str]]]:
    for user in cron_users(account):
        try:
            lines = crontabs.read(user)
        except crontabs.CrontabFailed as error:
            if error.is_denied:
                continue  # then we could not change it either
            raise
        if unblocked(tag, lines) != lines:
            yield user, lines


def _can_change_its_policy(container: Container) -> bool:
    """Older releases of podman cannot, and `docker` may be podman under another name."""
    return "--restart" in programs.output_of([container.engine, "update", "--help"], 30)


def _as(owner: Account | None) -> AbstractContextManager[None]:
    return owner.acting() if owner else nullcontext()


def _drop_in(folder: str, unit: str, tag: str) -> str:
    return os.path.join(folder, f"{unit}.d", f"statedb-fence-{tag}.conf")


def _drop_ins(tag: str, owner: Account | None) -> list[str]:
    with _as(owner):
        return sorted(glob.glob(_drop_in(glob.escape(unit_folder(owner)), "*", tag)))


def _policy_file(tag: str) -> str:
    return os.path.join(_POLICIES, f"{tag}.json")


def _policies(tag: str) -> dict[str, str]:
    stored = records.read(_policy_file(tag), RestartPolicies, _FORMAT)
    return stored["policies"] if stored else {}


def _write_for_all(path: str, content: bytes) -> None:
    folder = os.path.dirname(path)
    if not os.path.isdir(folder):
        files.make_folder(folder)
        os.chmod(folder, 0o755)
    files.write(path, content, 0o644)


def _remove_with_its_folder(path: str) -> None:
    files.remove(path)
    files.sync(os.path.dirname(path))
    with suppress(OSError):  # it has other files
        os.rmdir(os.path.dirname(path))
