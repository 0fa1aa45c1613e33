"""The options of `statedb protect`, and the installer's variables that follow from them and from the last call."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import sys
from dataclasses import replace
from typing import Any

from ..catalog.offsite import place
from ..errors import BadSetting
from ..hermes import places
from ..hermes.store import Store
from ..host import restic_address
from ..host.restic import ResticSettings
from ..host.restic_settings import REPOSITORY
from ..setting import names
from ..watchdog.config import DEFAULT_PARENT, OPTIONS
from ..watchdog.deploy import deploy, settings
from ..watchdog.installed import Watchdogs
from . import typed_secrets
from .invocation import absolute
from .typed_secrets import is_off

# For each option, its value's name and its help. `off` takes any of them back.
_MAIN = {
    "alert": ("TYPE=URL", "send alerts to slack, telegram, discord, ntfy, webhook or hermes; repeat for more"),
    "heal": ("WHEN", "lossless repairs a database unasked, if that loses nothing (default: never)"),
    "offsite": ("REPOSITORY", "send encrypted copies to this folder, or address of restic's"),
    "offsite_password_file": ("FILE", "has their password (default: RESTIC_PASSWORD_FILE or RESTIC_PASSWORD)"),
    "offsite_env": ("NAME=VALUE", "a variable for restic, such as a key to the storage; repeat for more"),
    "acknowledge": ("NAME", "stop telling of this advisory, such as wal_reset_bug; repeat for more"),
    "heartbeat_url": ("URL", "ping a service that notices when this machine dies"),
    "watchdog_dir": ("DIR", f"where the watchdogs are installed (default: {DEFAULT_PARENT})"),
    "snapshot_dir": ("DIR", "keep the backups in DIR/USER/PROFILE (default: in .statedb beside the home)"),
    "stop_command": ("COMMAND", "without systemd, a shell command that stops Hermes"),
    "start_command": ("COMMAND", "and one that starts it"),
}
_RARE = {
    "service": ("UNIT", "a further systemd unit to stop and start"),
    "profile": ("NAME", "watch only this profile; repeat for more"),
    "health_ignore": ("PATTERN", "leave out the databases whose paths match; repeat for more"),
    "offsite_exclude": ("PATTERN", "do not send the paths that match; repeat for more"),
    "restic_path": ("FILE", "the restic to use (default: the one on PATH)"),
    "proxy_url": ("URL", "an HTTP proxy for alerts and the heartbeat"),
    "no_proxy": ("HOST", "a host or domain that is reached without it; repeat for more"),
    "ca_file": ("FILE", "further certificate authorities for alerts and the heartbeat"),
    "metrics_dir": ("DIR", "the node exporter's textfile folder"),
    "work_dir": ("DIR", "a folder for the copies, if the store's disk is too full"),
    "host_name": ("NAME", "what alerts and a new repository call this machine (default: its own name)"),
    "jobs_python": ("FILE", "the Python that runs the watchdogs (default: this one)"),
}
_TUNING = [name for name in OPTIONS if name not in _MAIN]
_LISTS = {{"services": "service", "profiles": "profile"}.get(name, name): name for name in deploy.LISTS}
_PATHS = ("watchdog_dir", "snapshot_dir", "ca_file", "metrics_dir", "work_dir", "jobs_python")
_SECRETS = ("heartbeat_url", "proxy_url")
_OF_OFFSITE = ("offsite", "offsite_password_file", "offsite_env", "restic_path", "change_password")
SETTINGS = (*_MAIN, *_RARE, *_TUNING, "scheduler", "change_password")

# The variables that restic reads for each kind of storage. The scheduler would not pass them on.
_KEYS = {
    "s3": r"AWS_\w+",
    "b2": r"B2_\w+",
    "azure": r"AZURE_\w+",
    "gs": r"GOOGLE_\w+",
    "swift": r"(OS|ST)_\w+",
    "rclone": r"RCLONE_\w+",
    "rest": r"RESTIC_REST_\w+",
}
_CERTIFICATES = r"RESTIC_CACERT|RESTIC_TLS_CLIENT_CERT|SSL_CERT_(FILE|DIR)"


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def add_options(parser: argparse.ArgumentParser) -> None:
    def declare(group: Any, described: dict[str, tuple[str, str]]) -> None:
        for name, (value, text) in described.items():
            action = "append" if name in (*_LISTS, "alert", "offsite_env") else "store"
            group.add_argument(flag(name), metavar=value, action=action, help=text)

    usual = parser.add_argument_group(
        "settings",
        "Each stays until you give it again, and `off` takes it back. For a secret, give\nfile:PATH or env:NAME in "
        "place of its value.",
    )
    declare(usual, _MAIN)
    usual.add_argument(
        "--scheduler", choices=deploy.SCHEDULERS, help="what starts the watchdogs (default: cron, or else systemd)"
    )
    add = parser.add_argument
    add("--check", action="store_true", help="only say what would be changed")
    add("--remove", action="store_true", help="remove the watchdogs and their settings, and keep the backups")
    rare = parser.add_argument_group("settings that few need")
    rare.add_argument("--change-password", action="store_true", help="the password that is given replaces the old one")
    declare(rare, _RARE)
    defaults = {name: str(OPTIONS[name]["default"]).replace("%", "%%") for name in _TUNING}
    declare(rare, {name: ("VALUE", f"a time or limit of the jobs (default: {defaults[name]})") for name in _TUNING})


def variables(arguments: argparse.Namespace, home: Store, last: Watchdogs | None) -> dict[str, Any]:
    given = {name: value for name, value in vars(arguments).items() if name in SETTINGS and value not in (None, False)}
    values = {"scheduler": deploy.AUTO, **_kept(home, last)}
    values["program"] = _program() or values.get("program")
    for name, value in given.items():
        if name in _LISTS:
            values[_LISTS[name]] = [each for each in _listed(name, value) if not is_off(each)]
        elif name in OPTIONS or name == "scheduler":
            values[name] = value
        elif name == "alert":
            values["alerts"] = typed_secrets.alerts(value, values.get("alerts", []))
        elif name not in _OF_OFFSITE:
            values[name] = _text(name, value)
    _require_usable(given, values, home)
    if given.keys() & set(_OF_OFFSITE):
        values["offsite"], values["offsite_must_work"] = _offsite(given, values, home), True
    if values.get("offsite"):
        values["offsite"] = replace(values["offsite"], watchdog_dir=values.get("watchdog_dir"))
    if last and not last.is_ours:
        _keep_root_free(given, values, home)
    return values


def _kept(home: Store, last: Watchdogs | None) -> dict[str, Any]:
    # Root's own jobs never take over the Hermes user's settings, which name programs and commands.
    if not last or (not last.is_ours and deploy.takes_root(home)):
        return {}
    values = settings.variables_of(last.config)
    if values["watchdog_dir"] == last.folder.runner.expand(DEFAULT_PARENT):
        del values["watchdog_dir"]
    is_same_runner = deploy.takes_root(home) == (last.folder.runner.uid != home.account.uid)
    with last.folder.runner.acting():
        is_there = is_same_runner and os.path.isabs(last.config.python) and os.path.isfile(last.config.python)
    return {**values, "jobs_python": last.config.python if is_there else None}


def _keep_root_free(given: dict[str, Any], values: dict[str, Any], home: Store) -> None:
    """The Hermes user can have written the kept settings, so root grants no unit and makes no folder on their word."""
    values["vouched"] = values["services"] if "service" in given else []
    offsite = values.get("offsite")
    if offsite and offsite.is_folder and "offsite" not in given:
        folder = offsite.below(place.name_of(offsite.host, home.account.name)).repository
        if not home.account.may_make(folder):
            raise BadSetting(f"{home.account.name} cannot write {folder}. Mount it, or name it again with --offsite.")


def _program() -> str | None:
    """Returns the full path of the installed command, so that a line in an alert runs in any shell."""
    return os.path.abspath(sys.argv[0]) if os.path.basename(sys.argv[0]) == "statedb" else None


def _listed(name: str, values: list[str]) -> list[str]:
    """A pattern can have a comma, but a name cannot."""
    is_of_names = name in ("service", "profile", "no_proxy", "acknowledge")
    return names(part for each in values for part in (each.split(",") if is_of_names else [each]))


def _text(name: str, value: str) -> str | None:
    if is_off(value):
        return None
    if name in _SECRETS:
        return typed_secrets.resolve(value, flag(name))
    if not value.strip():
        raise BadSetting(f"{flag(name)} has an empty value. To turn it off, give `off`.")
    if name == "jobs_python":
        return absolute(shutil.which(os.path.expanduser(value)) or value)
    return absolute(value) if name in _PATHS else value.strip()


def _require_usable(given: dict[str, Any], values: dict[str, Any], home: Store) -> None:
    account = home.account
    if given.get("profile"):
        known = places.profiles(home.folder, account)
        for name in (each for each in values["profiles"] if each not in known):
            raise BadSetting(f"There is no profile {name!r} here, only {', '.join(known)}. Correct --profile.")
    folder = "snapshot_dir" in given and values["snapshot_dir"]
    if folder and not account.may_make(os.path.join(account.expand(folder), account.name)):
        raise BadSetting(f"{account.name} cannot write {folder}. Give --snapshot-dir a folder of that user's.")
    if values.get("ca_file"):
        values["ca_file"] = account.expand(values["ca_file"])


def _offsite(given: dict[str, Any], values: dict[str, Any], home: Store) -> ResticSettings | None:
    """The password is derived as a workstation does it, so that a rebuild opens the copies with the one typed here."""
    kept: ResticSettings | None = values.get("offsite")
    if is_off(given.get("offsite", "")):
        return None
    if "offsite" in given:
        address = _address(typed_secrets.resolve(given["offsite"], "--offsite"), home)
    elif kept:
        address = kept.repository
    else:
        raise BadSetting(f"{flag(next(each for each in _OF_OFFSITE if each in given))} needs --offsite. Add that.")
    password = _password(given)
    if not (password or kept) or (given.get("change_password") and not password):
        raise BadSetting(
            "The copies off the host need a password. Put one in a file, and name that with --offsite-password-file, "
            "or export RESTIC_PASSWORD."
        )
    # Another name means another repository, whose password can only be derived from the typed one.
    named_anew = password and "host_name" in given
    host = kept.host if kept and not named_anew else values.get("host_name") or os.uname().nodename
    typed = {"repository": address, "password": password or "kept", "env": _environment(given, address, kept)}
    parsed = ResticSettings.parse({**typed, "host": host, "restic_path": _restic(given, kept)})
    if kept and not password:
        return replace(parsed, password=kept.password, opens=REPOSITORY)
    own = parsed.of_repository(place.name_of(host, home.account.name))
    return replace(own, former=(*own.former, kept.password)) if kept and given.get("change_password") else own


def _address(typed: str, home: Store) -> str:
    address = typed.removeprefix("local:")
    if not re.match(r"[^/]*:", address):
        address = os.path.abspath(home.account.expand(address))
    if fault := restic_address.fault(address):
        raise BadSetting(f"--offsite {fault.replace(' in env', ' in --offsite-env')}.")
    return address


def _password(given: dict[str, Any]) -> str | None:
    """One in the environment may be for other backups, so it counts only in a call that is about the password."""
    if "offsite_password_file" in given:
        return typed_secrets.read(given["offsite_password_file"], "--offsite-password-file")
    if not given.keys() & {"offsite", "change_password"}:
        return None
    if path := os.environ.get("RESTIC_PASSWORD_FILE"):
        return typed_secrets.read(path, "RESTIC_PASSWORD_FILE")
    password = os.environ.get("RESTIC_PASSWORD", "").strip()
    if password.encode(errors="replace").decode() != password:
        raise BadSetting("RESTIC_PASSWORD is no text in UTF-8. Choose another password.")
    return password or None


def _environment(given: dict[str, Any], address: str, kept: ResticSettings | None) -> dict[str, str]:
    kind = address.partition(":")[0]
    found = dict(kept.env) if kept and kept.repository.partition(":")[0] == kind else {}
    if "offsite" in given and kind in _KEYS:
        wanted = re.compile(f"{_KEYS[kind]}|{_CERTIFICATES}")
        found.update({name: value for name, value in os.environ.items() if wanted.fullmatch(name)})
    for name, value in typed_secrets.assignments(given.get("offsite_env", ()), "--offsite-env"):
        if not re.fullmatch(r"\w+", name) or name.startswith(("RESTIC_PASSWORD", "RESTIC_REPOSITORY")):
            raise BadSetting("--offsite-env takes NAME=VALUE, for any variable but restic's password and repository.")
        if is_off(name if value is None else value):
            found = {each: text for each, text in found.items() if value is not None and each != name}
        elif value is None and name not in os.environ:
            raise BadSetting("--offsite-env names a variable that is not exported. Export it, or give NAME=VALUE.")
        else:
            found[name] = os.environ[name] if value is None else typed_secrets.resolve(value, f"--offsite-env {name}")
    return found


def _restic(given: dict[str, Any], kept: ResticSettings | None) -> str | None:
    """The scheduler's PATH has only the system's folders."""
    named = kept.restic_path if kept else None
    if "restic_path" in given:
        named = _text("restic_path", given["restic_path"])
    found = shutil.which(os.path.expanduser(named or "restic"))
    is_usual = found and not named and os.path.dirname(found) in ("/usr/local/bin", "/usr/bin", "/bin")
    return None if is_usual else os.path.abspath(found) if found else named
