"""Checks the operator's hook task files, so that a missing one is found before Hermes is stopped."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleError

from ...module_utils.errors import StatedbError
from ..paths import from_here


def find(name: str, given: str | None, task_vars: Mapping[str, Any], loader: Any) -> str | None:
    """Looks in the current, inventory and playbook folders. Ansible would look in the role's folders instead."""
    if not given or not given.strip():
        return None
    folders = filter(None, (".", task_vars.get("inventory_dir"), task_vars.get("playbook_dir")))
    places = list(dict.fromkeys(from_here(os.path.join(each, os.path.expanduser(given.strip()))) for each in folders))
    path = next(filter(os.path.isfile, places), None)
    if not path:
        raise StatedbError(f"statedb_{name} names no file. There is no {' or '.join(places)}. Nothing was changed.")
    try:
        tasks = loader.load_from_file(path, cache="none")
    except AnsibleError:
        tasks = None
    if not isinstance(tasks, list) or not all(isinstance(each, Mapping) and "hosts" not in each for each in tasks):
        raise StatedbError(f"statedb_{name} names {path}, which is no YAML list of tasks. Nothing was changed.")
    return path
