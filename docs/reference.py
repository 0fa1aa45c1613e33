"""./dev docs: fill in the tables of docs/reference/ that the specs, the playbooks and the code already describe.

A page marks such a place with `<!-- generated: NAME -->` and `<!-- end -->`. The rest of it is written by hand.
"""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import metrics

ROOT = Path(__file__).parents[1]

_GENERATED = re.compile(r"<!-- generated: (\w+) -->\n.*?<!-- end -->", re.DOTALL)
_PLAYBOOKS_OF_ROLES = {
    "common": "every playbook",
    "health": "health",
    "recovery": "recover, restore, rollback, reset and maintenance",
    "snapshot": "snapshot and drill",
    "offsite": "rebuild and maintenance",
    "watchdog": "watchdogs",
    "upgrade": "upgrade",
    "move": "move",
}


def files() -> dict[Path, str]:
    return {page: _GENERATED.sub(_filled, page.read_text()) for page in (ROOT / "docs" / "reference").glob("*.md")}


def _filled(place: re.Match[str]) -> str:
    writers = {
        "playbooks": _playbooks,
        "variables": _variables,
        "commands": _commands,
        "options": _options,
        "metrics": _metrics,
        "modules": _modules,
    }
    return f"<!-- generated: {place[1]} -->\n\n{writers[place[1]]()}\n\n<!-- end -->"


def _table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def _playbooks() -> str:
    playbooks = sorted((ROOT / "playbooks").glob("[!_]*.yml"))
    return _table(("Playbook", "What it does"), ((f"`{each.stem}`", _first_comment(each)) for each in playbooks))


def _first_comment(playbook: Path) -> str:
    return " ".join(re.findall(r"^# (.*)", playbook.read_text().partition("\n- ")[0], re.MULTILINE))


def _variables() -> str:
    return "\n\n".join(
        f"## For {playbooks}\n\n{_table(('Variable', 'Default', 'Meaning'), _variables_of(role))}"
        for role, playbooks in _PLAYBOOKS_OF_ROLES.items()
    )


def _variables_of(role: str) -> Iterator[tuple[str, str, str]]:
    shared = {} if role == "common" else _spec("common")
    for name, option in _spec(role).items():
        if name not in shared:
            yield f"`{name}`", _default(option), _meaning(option)


def _spec(role: str) -> dict[str, Any]:
    specs = yaml.safe_load((ROOT / "roles" / role / "meta" / "argument_specs.yml").read_text())["argument_specs"]
    return next(iter(specs.values()))["options"]


def _default(option: dict[str, Any]) -> str:
    default = option.get("default", [] if option["type"] == "list" else None)
    if default is None:
        return ""
    return f"`{str(default).lower() if isinstance(default, bool) else default}`"


def _meaning(option: dict[str, Any]) -> str:
    meaning = re.sub(r"C\(([^)]*)\)", r"`\1`", option["description"])
    if "choices" in option:
        meaning += f" One of {', '.join(f'`{each}`' for each in option['choices'])}."
    return meaning


def _parsers() -> dict[str, argparse.ArgumentParser]:
    """argparse has no public way to list what a parser takes."""
    (commands,) = (each for each in main._parser(None)._actions if isinstance(each, argparse._SubParsersAction))
    return commands.choices


def _commands() -> str:
    rows = []
    for name, parser in _parsers().items():
        required = [_typed(each) for each in parser._actions if each.required or not each.option_strings]
        rows.append((f"`{' '.join([name, *required])}`", str(parser.description)))
    return _table(("Command", "What it does"), rows)


def _options() -> str:
    """An option that several commands describe in the same words has one row."""
    parsers = _parsers()
    commands: dict[tuple[str, str], list[str]] = {}
    for name, parser in parsers.items():
        for each in parser._actions:
            if each.dest not in ("help", "path"):
                commands.setdefault((_typed(each), str(each.help)), []).append(f"`{name}`")
    rows = (
        (f"`{typed}`", "all" if len(names) == len(parsers) else ", ".join(names), text)
        for (typed, text), names in commands.items()
    )
    return _table(("Option", "Commands", "Meaning"), rows)


def _typed(action: argparse.Action) -> str:
    value = action.metavar or (action.choices and f"{{{','.join(action.choices)}}}")
    if action.nargs == "*":
        value = f"[{value} ...]"
    return " ".join(str(word) for word in (*action.option_strings, value) if word)


def _metrics() -> str:
    return _table(("Metric", "Meaning"), ((f"`{name}`", text) for name, text in metrics.HELP.items()))


def _modules() -> str:
    rows = (
        (f"`{module.stem}`", f"{purpose}.")
        for module in sorted((ROOT / "library").glob("statedb_*.py"))
        for purpose in re.findall(r"^short_description: (.*)", module.read_text(), re.MULTILINE)
    )
    return _table(("Module", "What it does"), rows)


if __name__ == "__main__":
    for path, content in files().items():
        path.write_text(content)
