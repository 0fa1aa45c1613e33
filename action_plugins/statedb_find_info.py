"""Shows what a search has found. Its text goes to the screen alone, so Ansible has none to log or to template."""

from __future__ import annotations

from typing import Any, cast

from ansible.module_utils.parsing.convert_bool import boolean
from ansible_collections.hermes_ops.statedb.plugins.module_utils import wording
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.search import summary
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.search.formats import SearchResult
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils import screen
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.relay import ModuleResult, Relay

_TEXTS = ("title", "excerpt")


class ActionModule(Relay):
    def relay(self, arguments: dict[str, Any]) -> ModuleResult:
        name, host = arguments.pop("words_in", None), self.variables["inventory_hostname"]
        given = self.variables.get(name) if name else arguments.get("words")
        deleted = boolean(arguments.get("deleted") or False)
        if given is None and not deleted:
            return {"skipped": True, "changed": False}
        words = [] if given is None else given if isinstance(given, list) else [given]
        if refusal := _refusal(words, deleted):
            return {"failed": True, "msg": f"{name or 'words'} {refusal}", "code": "bad_setting"}
        command = wording.playbook(arguments.get("command") or "ansible-playbook", "restore", host)
        result = self.call({**arguments, "words": list(map(str, words)), "command": command})
        result.pop("invocation", None)
        if "conversations" in result:
            screen.say(host, summary.lines(cast(SearchResult, result), deleted=deleted), is_logged=False)
            found = result["conversations"]
            result["conversations"] = [{key: each[key] for key in each if key not in _TEXTS} for each in found]
        return result


def _refusal(words: list[object], deleted: bool) -> str | None:
    if any(isinstance(each, bool) or not isinstance(each, (str, int)) for each in words):
        return "holds something that Ansible has not read as text. Put the words in quotes."
    if not (deleted or "".join(map(str, words)).strip()):
        return "is empty. Give it some words, or leave it out."
    return None
