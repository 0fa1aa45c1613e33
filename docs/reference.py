"""./dev docs: write reference.md from the role's argument specs and the playbooks' first comments."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

PAGE = Path(__file__).with_suffix(".md")
ROOT = PAGE.parents[1]

_INTRODUCTION = """\
<!-- Written by ./dev docs. Edit roles/statedb/meta/argument_specs.yml or a playbook's first comment. -->
# Playbooks and variables

Run a playbook as `hermes_ops.statedb.NAME`, or in a checkout as `playbooks/NAME.yml`. `--check` changes nothing.

Set variables in the inventory, or with `-e`. A wrong value fails the host before anything changes. Durations have a
unit: `90s`, `5m`, `6h`, `2d`. Intervals are whole minutes. Sizes are such as `500MB` or `2GiB`.
"""


def text() -> str:
    return "\n".join(_lines()) + "\n"


def _lines() -> Iterator[str]:
    specs = yaml.safe_load((ROOT / "roles/statedb/meta/argument_specs.yml").read_text())["argument_specs"]
    playbooks = sorted((ROOT / "playbooks").glob("[!_]*.yml"))
    yield from (_INTRODUCTION, "| Playbook | What it does | Entry point of the role |", "|---|---|---|")
    options: dict[str, Any] = {}
    users: dict[str, list[str]] = {}
    for playbook in playbooks:
        comment = " ".join(re.findall(r"^# (.*)", playbook.read_text().partition("\n- ")[0], re.MULTILINE))
        entry_points = list(_entry_points(playbook))
        yield f"| `{playbook.stem}` | {comment} | {', '.join(f'`{each}`' for each in entry_points)} |"
        for name, option in specs[entry_points[0]]["options"].items():
            options[name] = option
            users.setdefault(name, []).append(playbook.stem)
    sections: dict[str, list[str]] = {"every playbook": [], "several": []}
    for name, names in users.items():
        is_operations = names == users["statedb_operation"]
        title = "every playbook" if len(names) == len(playbooks) else "several"
        title = ", ".join(names) if is_operations or len(names) == 1 else title
        sections.setdefault(title, []).append(_row(name, options[name], names if title == "several" else []))
    for title, rows in sections.items():
        yield from (f"\n## For {title}\n", "| Variable | Default | Meaning |", "|---|---|---|", *rows)


def _entry_points(playbook: Path) -> Iterator[str]:
    for play in yaml.safe_load(playbook.read_text()):
        if "tasks" in play:
            yield from (task["ansible.builtin.import_role"]["tasks_from"] for task in play["tasks"])
        else:
            yield from _entry_points(playbook.with_name(play["ansible.builtin.import_playbook"]))


def _row(name: str, option: dict[str, Any], playbooks: list[str]) -> str:
    meaning = re.sub(r"C\(([^)]*)\)", r"`\1`", option["description"])
    meaning += " A list." * (option["type"] == "list")
    if "choices" in option:
        meaning += f" One of {', '.join(f'`{each}`' for each in option['choices'])}."
    meaning += f" For {', '.join(playbooks)}." * bool(playbooks)
    default = option.get("default")
    shown = "" if default is None else f"`{str(default).lower() if isinstance(default, bool) else default}`"
    return f"| `{name}` | {shown} | {meaning} |"


if __name__ == "__main__":
    PAGE.write_text(text())
