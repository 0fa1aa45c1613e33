"""The roles' variables, checked and converted by their argument specs."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypedDict

import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ...module_utils.errors import StatedbError
from ...module_utils.host import restic
from ..paths import COLLECTION
from ..reports.fleet import VERDICTS

PREFIX = "statedb_"
COMMON = "common"
HEALTH, SNAPSHOT, WATCHDOG, RECOVERY, OFFSITE = "health", "snapshot", "watchdog", "recovery", "offsite"
UPGRADE, MOVE = "upgrade", "move"
ROLES = (HEALTH, SNAPSHOT, WATCHDOG, UPGRADE, MOVE, RECOVERY, OFFSITE)

Values = dict[str, Any]  # by their names without the prefix

# The words of a search are text, in which braces mean nothing. The search reads them itself.
_LITERAL = "statedb_find"
_CHANNEL_KEYS = {"type", "url", "token", "chat_id", "message_thread_id", "target"}


class OptionSpec(TypedDict, total=False):
    type: str
    default: object
    choices: list[str]


def _specified(role: str) -> dict[str, OptionSpec]:
    text = (COLLECTION / "roles" / role / "meta" / "argument_specs.yml").read_text(encoding="utf-8")
    entry_points = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))["argument_specs"]
    return {name: option for each in entry_points.values() for name, option in each.get("options", {}).items()}


# Ansible imports an action once, and then forks for each host. So these are read once in a run.
_OPTIONS = {role: _specified(role) for role in (*ROLES, COMMON)}
_EVERY_OPTION = {name: option for each in _OPTIONS.values() for name, option in each.items()}


def read(role: str, task_vars: Mapping[str, Any], templar: Any) -> Values:
    spec = {**options(role), **options(COMMON)}
    given = {name: templar.template(task_vars[name]) for name in spec if name in task_vars and name != _LITERAL}
    checked = ArgumentSpecValidator(spec).validate(given)
    if checked.error_messages:
        raise StatedbError(f"{'; '.join(checked.error_messages).rstrip('.')}. Correct that; nothing was changed.")
    values = {name.removeprefix(PREFIX): value for name, value in checked.validated_parameters.items()}
    _check_channels(values.get("alerts"))
    if values["offsite"]:
        restic.ResticSettings.parse(values["offsite"])
    return values


def expires_from(values: Values) -> str | None:
    """Returns where the old copies off the host can be removed, if anywhere."""
    own = values["offsite_maintenance"]
    if not own:
        return "host" if restic.ResticSettings.parse(values["offsite"]).is_folder else None
    restic.ResticSettings.parse(
        {**values["offsite"], **own} if isinstance(own, Mapping) else own, PREFIX + "offsite_maintenance"
    )
    return "workstation"


def tolerated(given: list[str] | None) -> list[str]:
    words = [word.strip().lower() for word in given or () if word.strip()]
    for word in words:
        if word not in (*VERDICTS, "all"):
            raise StatedbError(f"statedb_tolerate holds {word!r}. Use all, or some of {', '.join(VERDICTS)}.")
    return list(VERDICTS) if "all" in words else words


def require_files_as_meant(given: list[str] | None, names: Iterable[str]) -> None:
    """Without statedb_files, the whole store is restored or rolled back. So a slip must not pass for its absence."""
    if given is not None and not any(each.strip() for each in given):
        raise StatedbError(
            "statedb_files is empty. Name a file, a folder or a database, or leave it out. Nothing was changed."
        )
    for name in (each for each in names if each.lower().startswith(PREFIX) and each not in every_option()):
        if given is None and difflib.get_close_matches("files", name.lower().split("_"), cutoff=0.8):
            raise StatedbError(f"{name} is no variable of hermes_ops.statedb. Use statedb_files. Nothing was changed.")


def misspelt(names: Iterable[str]) -> Iterator[str]:
    """Yields a warning for each unknown statedb_ variable. Its value may be a secret, and is never read."""
    known = {name.removeprefix(PREFIX) for name in every_option()}
    for name in names:
        if name.lower().startswith(PREFIX) and name.removeprefix(PREFIX) not in (*known, "results"):
            (nearest,) = difflib.get_close_matches(name.lower().removeprefix(PREFIX), known, n=1, cutoff=0)
            yield f"{name} is no variable of hermes_ops.statedb, and has no effect. The nearest is {PREFIX}{nearest}."


def every_option() -> dict[str, OptionSpec]:
    return _EVERY_OPTION


def options(role: str) -> dict[str, OptionSpec]:
    """Returns the options of all the role's entry points."""
    return _OPTIONS[role]


def _check_channels(given: Any) -> None:
    """Validates statedb_alerts here, because Ansible's own error would quote unknown keys, which may be secrets."""
    channels = [given] if isinstance(given, Mapping) else given or []
    if not isinstance(channels, Sequence) or not all(
        isinstance(each, Mapping) and set(each) <= _CHANNEL_KEYS for each in channels
    ):
        raise StatedbError(
            "statedb_alerts must be a list of channels, each with a type and some of url, token, chat_id, "
            'message_thread_id and target, such as [{type: slack, url: "https://..."}]. Nothing was changed.'
        )
