"""Reads the two commands of an upgrade. They are shell, in which braces need not be Jinja."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import jinja2
from ansible.errors import AnsibleError
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.template import is_trusted_as_template, trust_as_template

from ...module_utils.errors import StatedbError

NAMES = UPGRADE, DOWNGRADE = ("statedb_upgrade_command", "statedb_downgrade_command")

_ACTION = re.compile(r"\{%[-+]?\s*raw\b.*?\bendraw\s*[-+]?%\}|\{\{(.*?)\}\}", re.DOTALL)
# The --format of Docker and Podman: a field begins with a dot.
_GO_FIELD = re.compile(r"(?:^|[\s(])\.(?![\d./])")
# Jinja would parse these too, as a variable or its attribute.
_GO_CALL = re.compile(r"(?:end|else|println)$|(?:json|range|with|if|len|index|lower|upper|title|println)\s+\.\w")
_EXAMPLES = {UPGRADE: "hermes update", DOWNGRADE: "pip install hermes-agent==OLD_RELEASE"}


def read(task_vars: Mapping[str, Any], templar: Any) -> dict[str, object]:
    """Returns both with their variables filled in, as text that Ansible will not evaluate again."""
    goes_back = boolean(templar.template(task_vars.get("statedb_go_back", False)), strict=False)
    # Going back does not need the upgrade command, whose variables may have been given for one run only.
    needed, names = (DOWNGRADE, [DOWNGRADE]) if goes_back else (UPGRADE, NAMES)
    found = {name: _filled_in(name, task_vars.get(name), templar) if name in names else None for name in NAMES}
    if found[needed] is None:
        raise StatedbError(
            f"{needed} is not set, so nothing was changed. Set it in the inventory, or add your own command in this "
            f"""form: -e '{{"{needed}": "{_EXAMPLES[needed]}"}}'"""
        )
    return found


def _filled_in(name: str, given: object, templar: Any) -> object:
    if isinstance(given, str) and is_trusted_as_template(given):
        given = trust_as_template(_with_shells_braces_kept(given))
    try:
        command = templar.template(given)
    except AnsibleError as error:
        raise StatedbError(
            f"{name} holds a template that Ansible cannot fill in ({error.message.rstrip('.')}), so nothing was "
            "changed. Define its variables. If the braces are for the shell, write !unsafe before the value in YAML."
        ) from error
    if isinstance(command, (list, dict)):
        raise StatedbError(
            f"{name} is a list or a mapping, so nothing was changed. Write it as one text in quotes, with && between "
            "its commands."
        )
    return None if isinstance(command, str) and not command.strip() else command


def _with_shells_braces_kept(command: str) -> str:
    """Escapes only what nobody means as Jinja, so that a mistyped template is still refused and never run."""

    def kept(action: re.Match[str]) -> str:
        inside = (action[1] or "").strip("- ")
        is_go = _GO_CALL.match(inside) or (_GO_FIELD.search(inside) and not _is_jinja(action[0]))
        return "{{ '{{' }}" + action[0][2:] if is_go else action[0]

    escaped = _ACTION.sub(kept, command)
    return escaped if _is_jinja(escaped) else escaped.replace("${#", "${{ '{#' }}")


def _is_jinja(text: str) -> bool:
    try:
        jinja2.Environment(autoescape=True).parse(text)
    except jinja2.TemplateSyntaxError:
        return False
    return True
