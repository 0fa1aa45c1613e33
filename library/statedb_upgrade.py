#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: statedb_upgrade
short_description: Upgrade Hermes with a way back, in two calls
version_added: 0.3.0
description:
  - Without O(incident), it probes every database of the home, and pins a snapshot of each and of Hermes' files.
  - With the O(incident) that this returned, it stops Hermes, runs O(upgrade_command), lets the new Hermes migrate,
    starts it and verifies it. If any of that fails, it runs O(downgrade_command), puts the home back and starts the old
    Hermes. That part is journalled and detached, so it ends properly even if the connection does not last.
  - If an earlier upgrade was killed, the first call returns that incident, and the second finishes it.
  - The task fails on a refusal and on a failure; RV(outcome) tells which.
  - Check mode probes and gives the plan. It runs neither command.
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
  - hermes_ops.statedb.statedb.hermes
  - hermes_ops.statedb.statedb.services
  - hermes_ops.statedb.statedb.starting
  - hermes_ops.statedb.statedb.watched
  - hermes_ops.statedb.statedb.folders
  - hermes_ops.statedb.statedb.long_work
options:
  path:
    description:
      - The Hermes home. All its profiles are included.
    type: str
    required: true
  upgrade_command:
    description:
      - A shell command that installs the new Hermes, such as C(hermes update). It gets no input.
      - It runs as the Hermes user in their home, with E(HERMES_HOME) set and Hermes' programs first on E(PATH).
      - For a Hermes in a container it runs as root on the host, and has to make the containers anew.
    type: str
    default: ""
  downgrade_command:
    description:
      - A shell command that installs the present release again. It runs like O(upgrade_command).
    type: str
    default: ""
  upgrade_timeout:
    description:
      - How long each command, and the migration of each store, may take. A bare number is seconds.
    type: raw
    default: 30m
  go_back:
    description:
      - Take the last upgrade back with O(downgrade_command), and keep what was written since.
    type: bool
    default: false
  upgrade_again:
    description:
      - Run O(upgrade_command) even if it has upgraded this home in the last 20 hours, or to the version that it names.
    type: bool
    default: false
  end_foreign_holders:
    description:
      - End the Hermes user's other processes that hold a database, instead of refusing.
    type: bool
    default: false
  incident:
    description:
      - The id that the first call returned.
    type: str
  detach:
    description:
      - With O(incident), return as soon as the work has begun. M(hermes_ops.statedb.statedb_incident_info) then follows
        the steps, and M(hermes_ops.statedb.statedb_follow) gets the result from RV(errand).
    type: bool
    default: false
  withdraw:
    description:
      - With O(incident), a reason not to go ahead after all. It ends as V(refused), and its point is unpinned.
    type: str
  command:
    description:
      - The command that runs this again, for messages.
    type: str
"""

EXAMPLES = r"""
- name: Probe the home, and pin a point of it
  hermes_ops.statedb.statedb_upgrade:
    path: ~/.hermes
    upgrade_command: pip install hermes-agent==0.19.0
  register: pinned

- name: Upgrade
  hermes_ops.statedb.statedb_upgrade:
    path: ~/.hermes
    upgrade_command: pip install hermes-agent==0.19.0
    downgrade_command: pip install hermes-agent==0.18.2
    incident: "{{ pinned.incident }}"
  when: pinned.outcome == 'ready' and not ansible_check_mode
"""

RETURN = r"""
outcome:
  description:
    - V(recovered) means that the work is done, and V(healthy) that there was nothing to do.
    - After V(refused) nothing was stopped, and after V(rolled_back) the old Hermes serves again. After V(failed),
      C(msg) says what state the host is in.
  returned: unless an option is wrong
  type: str
  choices: [healthy, ready, recovered, refused, failed, rolled_back, abandoned, interrupted]
code:
  description: Why it was refused or failed, as a word that never changes. Null after a success.
  returned: unless Ansible rejects an option
  type: str
summary:
  description: What happened, in a few lines.
  returned: unless an option is wrong
  type: list
  elements: str
incident:
  description: The incident's id.
  returned: once the home is pinned
  type: str
to_install:
  description: The entry for the C(incidents) of M(hermes_ops.statedb.statedb_incident_info).
  returned: if the outcome is V(ready), but not in check mode
  type: dict
errand:
  description: What M(hermes_ops.statedb.statedb_follow) takes to get the result.
  returned: while the work goes on
  type: str
pin:
  description: The label of the pinned snapshots.
  returned: once the home is pinned
  type: str
release_before:
  description: The version of Hermes at the beginning.
  returned: once the home is pinned, and in check mode
  type: str
release_after:
  description: The version that the run was to end on, or null if it has not seen one.
  returned: once the home is pinned
  type: str
commands:
  description: Each command that ran, with its C(name), C(status), C(seconds), the end of its C(output), and its C(log).
  returned: once the home is pinned
  type: list
  elements: dict
databases:
  description: The path of each database that is covered.
  returned: once the home is pinned, and in check mode
  type: list
  elements: str
services:
  description: The services that are stopped and started.
  returned: unless it is refused
  type: list
  elements: str
steps:
  description: Each step that was begun, with its time.
  returned: once the home is pinned
  type: list
  elements: dict
kept:
  description: The folders with the files that going back has replaced.
  returned: once the home is pinned
  type: dict
downtime_seconds:
  description: For how long Hermes was stopped.
  returned: once the home is pinned
  type: float
latest:
  description: The result of the last upgrade that stopped Hermes, if there is one.
  returned: in check mode
  type: list
  elements: dict
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.hermes_ops.statedb.plugins.module_utils import setting
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import options, upgrading
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import outcome
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.upgrade import run
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.upgrade.settings import UpgradeSettings


def step(parameters: options.Parameters, *, check_mode: bool) -> options.Outgoing:
    store, incident = options.store(parameters), parameters["incident"]
    settings = upgrading.settings(store, parameters)

    def conclude() -> options.Outgoing:
        ended = run.conclude(store, incident, settings, parameters["withdraw"])
        return {**ended, "failed": not outcome.succeeded(ended)}

    if incident and not check_mode:
        if not parameters["detach"]:
            return conclude()
        before = run.steps_taken(store, incident)
        return {
            "changed": True,
            **options.start_in_background(conclude, lambda: run.has_gone_on(store, incident, before)),
        }
    result = run.predict(store, settings) if check_mode else run.begin(store, settings)
    if result["outcome"] == outcome.READY and not check_mode:
        to_install = {"path": result["home"], "incident": result["incident"]}
        return {**result, "to_install": {**to_install, **{name: parameters[name] for name in options.HERMES}}}
    return {**result, "failed": not outcome.succeeded(result)}


def main() -> None:
    module = AnsibleModule(
        {
            **{name: {"type": "str"} for name in ("incident", "withdraw", "command")},
            **{name: {"type": "bool", "default": False} for name in ("detach", "end_foreign_holders")},
            **{name: setting.options_of(Settings)[name] for name in ("settle_seconds", "start_timeout")},
            **setting.options_of(UpgradeSettings),
            **options.STORE,
            **options.SERVICES,
            **options.WATCHED,
            **options.FOLDERS,
            **options.LONG_WORK,
        },
        supports_check_mode=True,
    )
    options.answer(module, lambda parameters: step(parameters, check_mode=module.check_mode))


if __name__ == "__main__":
    main()
