"""Warns of hosts that share a heartbeat URL, and so hide each other's failure. Only the workstation can see this."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from ansible.errors import AnsibleError

from ...module_utils.alerts import heartbeat
from .. import notes

_TOPIC = "heartbeat"


def shared_by_hosts(url: Any, task_vars: Mapping[str, Any], templar: Any) -> Iterator[str]:
    """The warning names no host, so that Ansible prints it once."""
    pattern, host = _pattern(url), task_vars["inventory_hostname"]
    if not pattern:
        return
    own = heartbeat.url_for(pattern, host, "")
    if not notes.claim(_TOPIC, own, host) or own in _of_those_left_out(task_vars, templar):
        yield (
            "Several hosts have the same statedb_heartbeat_url, so any one of them hides the death of the others. "
            "Put {host} in it, or set it for each host."
        )


def is_one_for_all_homes(url: Any) -> bool:
    return bool(_pattern(url)) and heartbeat.HOME not in _pattern(url)


def _of_those_left_out(task_vars: Mapping[str, Any], templar: Any) -> Iterator[str]:
    """On the first host, yields the URLs of the hosts that --limit has left out."""
    if task_vars["inventory_hostname"] == task_vars["ansible_play_batch"][0]:
        for host in set(task_vars["groups"].get("hermes", ())).difference(task_vars["ansible_play_hosts_all"]):
            # An error in another host's variables must not fail this host.
            with suppress(AnsibleError):
                url = templar.template(task_vars["hostvars"][host].get("statedb_heartbeat_url"))
                yield heartbeat.url_for(_pattern(url), host, "")


def _pattern(url: Any) -> str:
    return str(url or "").strip()
