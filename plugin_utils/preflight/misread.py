"""Refuses a value that Ansible has cut or read otherwise than it was typed. No message quotes a value: any part of
one may be a secret."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ansible.parsing.splitter import parse_kv, split_args

from ...module_utils.errors import StatedbError
from .. import notes
from . import commands, variables
from .variables import PREFIX

_NAME = re.compile(rf"{PREFIX}\w+")
_JOINED = re.compile(rf"[,;]{PREFIX}\w+=")
_CONTROL = re.compile(r"[\x00-\x1f]")
_BRACKETS = {"[": "]", "{": "}", "(": ")"}
# Left empty, as by a shell variable that is not set, each of these would restore something else than was meant.
_NEVER_EMPTY = tuple(PREFIX + name for name in ("restore_from", "restore_upload", "sessions", "files", "rebuild_from"))
# A shell reads these, and it knows a comment when it sees one.
_COMMANDS = ("statedb_stop_command", "statedb_start_command", *commands.NAMES)

_TOPIC = "inventory"
_CUT = "is cut at a space"
_IN_YAML = "Put the whole value in quotes, or set it in a YAML file in host_vars or group_vars"


class Misreading(NamedTuple):
    name: str | None  # one of our variables, if it is known which was meant
    what: str
    remedy: str | None = None


class _Suspect(NamedTuple):
    """A value in an INI inventory that is misread, if a host gets it."""

    host: str | None  # as the line names it, or None in a group's variables
    name: str
    digest: str  # of the value as Ansible reads it
    what: str


def refuse(extra_vars: Iterable[str], task_vars: Mapping[str, Any], templar: Any, loader: Any, role: str) -> None:
    """`extra_vars` has the arguments of -e as the shell handed them over."""
    for found in _misreadings(list(extra_vars), task_vars, templar, loader, role):
        remedy = found.remedy or f"Type it as JSON, in an -e of its own: {_example(found.name)}"
        raise StatedbError(f"{found.name or 'An argument of -e'} {found.what}, so nothing was changed. {remedy}")


def _misreadings(
    extra_vars: list[str], task_vars: Mapping[str, Any], templar: Any, loader: Any, role: str
) -> Iterator[Misreading]:
    pairs = [each for each in extra_vars if not each.startswith(("@", "{", "["))]
    for argument in pairs:
        yield from _in_pairs(argument)
    yield from _repeated_lists(pairs)
    for argument in extra_vars:
        if argument.startswith("{"):
            yield from _in_mapping(loader.load(argument))
    yield from _in_inventory(task_vars, templar)
    for name, option in {**variables.options(role), **variables.options(variables.COMMON)}.items():
        if name in task_vars and option.get("type") in ("str", "list"):
            yield from _in_value(name, templar.template(task_vars[name]))


def _in_pairs(argument: str) -> Iterator[Misreading]:
    """Checks an argument of the form `name=value name=value`, which Ansible splits at every space outside quotes."""
    words = [word.strip() for word in split_args(argument) if word.strip()]
    if len(words) == 1 and re.fullmatch(r"[^=]+\.(ya?ml|json)", words[0]):
        yield Misreading(None, "names a file without @, and Ansible ignores it", "Type it as: -e @FILE")
    for at, word in enumerate(words):
        named = _NAME.match(word)
        if not named:
            continue
        name = _known(named[0])
        if not word.startswith(f"{named[0]}="):
            yield Misreading(name, "has no = right after the name, and Ansible ignores it")
        if not name:
            continue
        text, value, rest = word.partition("=")[2], parse_kv(word).get(name, ""), words[at + 1 :]
        if rest and _may_continue(name, text, rest[0]):
            yield Misreading(name, f"in -e {_CUT}")
        if text.startswith("=") or _JOINED.search(text):
            yield Misreading(name, "in -e has a second =, which Ansible takes for a part of the value")
        if _CONTROL.search(value) and not _CONTROL.search(text):
            yield Misreading(name, "in -e has a backslash, which Ansible takes for an escape")
        if not value and name in _NEVER_EMPTY:
            yield Misreading(name, "in -e is empty", f"Leave it out, or give it a value: {_example(name)}")


def _may_continue(name: str, text: str, following: str) -> bool:
    """Whether the word after a value may be the rest of that value, and not the next variable."""
    key, equals, _ = following.partition("=")
    if not (equals and key.isidentifier()) or (text.endswith((",", ";")) and not _is_list(name)):
        return True
    if key.startswith((PREFIX, "ansible_")) or text.endswith(("'", '"')):
        return False
    # A choice, a number or a duration holds no `word=`. A command, a path or a pattern can.
    option = variables.every_option()[name]
    return not (option.get("choices") or (option["type"] != "str" and option.get("default") is not None))


def _repeated_lists(arguments: list[str]) -> Iterator[Misreading]:
    seen: dict[str, str] = {}
    for word in (word for argument in arguments for word in split_args(argument)):
        for name, value in parse_kv(word).items():
            # A command that we print adds its own statedb_confirm, and one that is lacking is asked for again.
            if _is_list(name) and name != "statedb_confirm" and seen.setdefault(name, value) != value:
                yield Misreading(name, "is given twice with -e, and Ansible keeps only the last")


def _in_mapping(given: Mapping[Any, Any]) -> Iterator[Misreading]:
    """In `{name: a, b}`, YAML takes `b` for another variable, which has no value."""
    last = None
    for key, value in given.items():
        named = _NAME.match(str(key))
        if named and named[0] != key:
            yield Misreading(_known(named[0]), "has no colon and space after the name, and Ansible ignores it")
        if last and not named and value is None:
            yield Misreading(last, "in -e is cut at a comma")
        last = _known(key)


def _in_inventory(task_vars: Mapping[str, Any], templar: Any) -> Iterator[Misreading]:
    """A line counts only if this host got its value, so other hosts' lines and files of other formats do no harm."""
    own = task_vars["inventory_hostname"]
    for host, name, digest, what in _suspects(task_vars.get("ansible_inventory_sources") or ()):
        is_for_this_host = host is None or "[" in host or own in (host, host.rpartition(":")[0])
        if is_for_this_host and name in task_vars:
            values = (task_vars[name], templar.template(task_vars[name]))
            if digest in (notes.digest(str(value)) for value in values):
                remedy = _IN_YAML if host else "Move the comment to a line of its own, or quote the value"
                yield Misreading(name, what, f"{remedy}.")


def _suspects(sources: Sequence[str]) -> list[_Suspect]:
    """The first host scans the inventory, and leaves a note for the others."""
    key = "\n".join(sources)
    found = notes.read(_TOPIC, key)
    if found is None:
        found = [suspect for file in _inventory_files(sources) for suspect in _in_ini(file)]
        notes.leave(_TOPIC, key, found)
    return [_Suspect(*each) for each in found]


def _inventory_files(sources: Iterable[str]) -> Iterator[Path]:
    for source in map(Path, sources):
        # A source can also be a list of hosts, which may be too long for a path.
        with suppress(OSError):
            files = sorted(source.rglob("*")) if source.is_dir() else [source]
            yield from (each for each in files if each.suffix not in (".yml", ".yaml", ".json") and each.is_file())


def _in_ini(file: Path) -> Iterator[_Suspect]:
    try:
        lines = [line.strip() for line in file.read_text(encoding="utf-8", errors="replace").splitlines()]
    except OSError:
        return
    has_hosts = True
    for number, line in enumerate(lines, 1):
        if section := re.match(r"\[[^:\]\s]+(:\w+)?\]\s*(#.*)?$", line):
            has_hosts = section[1] in (None, ":hosts")
        elif PREFIX in line and not line.startswith(("#", ";")):
            host = line.split()[0] if has_hosts else None
            for name, value, what in _on_a_host(line) if has_hosts else _in_a_group(line):
                yield _Suspect(host, name, notes.digest(value), f"in line {number} of {file} {what}")


def _on_a_host(line: str) -> Iterator[tuple[str, str, str]]:
    """Yields the name, the value as Ansible reads it, and what is wrong with it."""
    try:
        read, typed = shlex.split(line, comments=True), shlex.split(re.sub(r"\s#[^'\"]*$", "", line))
    except ValueError:
        return
    for at, word in enumerate(read):
        name, _, value = word.partition("=")
        if not _known(name):
            continue
        if typed[at : at + 1] != [word]:
            yield name, value, "is cut at a #"
        is_quoted = re.search(rf"\s{name}=['\"]", line)
        if read[at + 1 :] and not is_quoted and _may_continue_on_a_host(name, value, read[at + 1]):
            yield name, value, _CUT


def _may_continue_on_a_host(name: str, value: str, following: str) -> bool:
    """A host's line often has variables of the operator's own, so after a path `word=` is taken for one of those."""
    key = following.partition("=")[0]
    if key.startswith((PREFIX, "ansible_")):
        return False
    return name in _COMMANDS or not key.isidentifier() or value.endswith(",")


def _in_a_group(line: str) -> Iterator[tuple[str, str, str]]:
    name, _, value = (part.strip() for part in line.partition("="))
    if _known(name) and name not in _COMMANDS and re.search(r"\s[#;]", value) and value[0] not in "'\"[{":
        yield name, value, "ends in a comment, which Ansible takes for a part of the value"


def _in_value(name: str, value: Any) -> Iterator[Misreading]:
    remedy = f"In YAML and INI, put it in quotes. On the command line, type: {_example(name)}"
    if any(isinstance(each, (bool, float)) for each in (value if isinstance(value, list) else [value])):
        yield Misreading(name, "holds text that Ansible has read as a number, or as true or false", remedy)
    if isinstance(value, str) and _is_list(name) and not _splits_well(value.strip()):
        remedy = f"Write it as a list in YAML, or on the command line as: {_example(name)}"
        yield Misreading(name, "is a text with brackets or quotes, which Ansible would split wrongly", remedy)


def _splits_well(text: str) -> bool:
    """Ansible makes a list of a text by splitting it at every comma, and removes no bracket or quote."""
    items = [item.strip() for item in text.split(",")]
    is_quoted = any(item.startswith(("'", '"')) or item.endswith(("'", '"')) for item in items)
    is_torn = any(item.count(start) != item.count(end) for item in items for start, end in _BRACKETS.items())
    return not (is_quoted or (is_torn and len(items) > 1) or re.fullmatch(r"\[[^]]*\]", text))


def _known(name: Any) -> str | None:
    return str(name) if name in variables.every_option() else None


def _is_list(name: str) -> bool:
    return variables.every_option().get(name, {}).get("type") == "list"


def _example(name: str | None) -> str:
    value = '["FIRST", "SECOND"]' if name and _is_list(name) else '"THE WHOLE VALUE"'
    return f"""-e '{{"{name or "NAME"}": {value}}}'"""
