"""./dev docs: write the files that repeat what the roles' argument specs say, so that a setting is described once."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import yaml
from ansible_collections.hermes_ops.statedb.plugins.module_utils import setting
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import operation
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import config

ROOT = Path(__file__).parents[1]
ROLES = ("common", "health", "snapshot", "watchdog", "recovery", "offsite", "upgrade", "move")
MODULE_OPTIONS = {"watchdog": config.OPTIONS, "recovery": setting.options_of(Settings)}

_WRITTEN = "Written by ./dev docs. Edit the role's meta/argument_specs.yml."
# A play needs these before it has a role, so it has their defaults itself.
_OF_THE_PLAY = ("statedb_hosts", "statedb_batch")
_NOT_IN_A_SPEC = {
    "statedb_alerts": [],
    "statedb_files": None,  # an empty list is refused, since it would mean the whole store
    "statedb_report_dir": "{{ lookup('ansible.builtin.env', 'PWD') | default('.', true) }}/statedb-reports",
}


def files() -> dict[Path, str]:
    fragments = "".join(_fragment(role, options) for role, options in MODULE_OPTIONS.items())
    return {
        **{ROOT / "roles" / role / "defaults" / "main.yml": _defaults(role) for role in ROLES},
        ROOT / "doc_fragments" / "settings.py": f'"""{_WRITTEN}"""\n\n\nclass ModuleDocFragment:{fragments}',
    }


def _variables(role: str) -> dict[str, Any]:
    """Those that are the role's own."""
    specs = yaml.safe_load((ROOT / "roles" / role / "meta" / "argument_specs.yml").read_text())["argument_specs"]
    shared = () if role == "common" else _variables("common")
    return {name: each for name, each in next(iter(specs.values()))["options"].items() if name not in shared}


def _defaults(role: str) -> str:
    lines = ["---", f"# {_WRITTEN}"]
    for name, variable in _variables(role).items():
        default = _NOT_IN_A_SPEC.get(name, variable.get("default", [] if variable["type"] == "list" else None))
        if name not in _OF_THE_PLAY:
            lines.append(f"{name}: {json.dumps(default)}")
    return "\n".join(lines) + "\n"


def _fragment(role: str, options: dict[str, dict[str, Any]]) -> str:
    variables = {**_variables("common"), **_variables(role)}
    described = {
        name: {"description": variables[f"statedb_{name}"]["description"], **each}
        for name, each in options.items()
        if name not in operation.OPTIONS  # planning takes these too, so another fragment has them
    }
    text = yaml.safe_dump({"options": described}, sort_keys=False, width=100)
    return f'\n    {role.upper()} = r"""\n{text}"""\n'


if __name__ == "__main__":
    for path, content in files().items():
        path.write_text(content)
