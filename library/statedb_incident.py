#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: statedb_incident
short_description: Recover, restore, reset or compact a store, in two calls
version_added: 0.1.0
description:
  - Without O(incident), it probes the store, captures it, and builds and verifies a new one while Hermes still runs.
    A healthy store is left alone. An earlier recovery that was killed is finished first.
  - With the O(incident) that this returned, it stops Hermes, catches up, swaps, starts Hermes and verifies it.
    That part is journalled and detached, so it ends properly even if the connection does not last.
  - O(path) can be any database of a profile. With only plain files in O(files), the first call restores them, and
    Hermes goes on running.
  - The task fails on a refusal and on a failure; RV(outcome) tells which.
  - Check mode gives the verdict, the candidates and the expected loss.
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
  - hermes_ops.statedb.statedb.path
  - hermes_ops.statedb.statedb.hermes
  - hermes_ops.statedb.statedb.offsite
  - hermes_ops.statedb.statedb.services
  - hermes_ops.statedb.statedb.operation
  - hermes_ops.statedb.statedb.folders
  - hermes_ops.statedb.statedb.long_work
  - hermes_ops.statedb.settings.recovery
options:
  incident:
    description:
      - The id of a prepared incident, to install its store.
    type: str
  damage:
    description:
      - The store's C(damage) from M(hermes_ops.statedb.statedb_discover) with C(examine=plan), earlier in the same run.
      - If the store is still that file, it is not probed in full a second time.
    type: dict
    version_added: 0.2.0
  run:
    description:
      - Any name that the calls for several databases share. A rollback undoes all that have the same one.
    type: str
    version_added: 0.3.0
  along_with:
    description:
      - More prepared incidents on this host, each with its C(path), C(incident), C(hermes_user) and C(hermes_python).
        A service that several of the stores share is stopped once for them all.
    type: list
    elements: dict
    default: []
  detach:
    description:
      - With O(incident), return as soon as the stop has begun. M(hermes_ops.statedb.statedb_incident_info) then follows
        the steps, and M(hermes_ops.statedb.statedb_follow) gets the result from RV(errand), for an hour after the end.
      - It returns the result itself if it refuses, and where logind ends a login's processes with it.
    type: bool
    default: false
    version_added: 0.2.0
  withdraw:
    description:
      - With O(incident), a reason not to install it after all. It ends as V(refused), and its new store is removed.
    type: str
    version_added: 0.2.0
  hermes_home:
    description:
      - The Hermes home, if the inventory names it. Root gives a root-owned home to the Hermes user only if this, a
        system unit or a container says that it is theirs, or if it lies in a folder of that user's.
    type: str
  host_name:
    description:
      - What the operator calls this host. By default, its own name.
    type: str
  uploaded:
    description:
      - Set by the module's half on the workstation. Leave it out.
    type: str
  command:
    description:
      - The command that runs this again, for the message that asks for consent.
    type: str
"""

EXAMPLES = r"""
- name: Build and verify the new store
  hermes_ops.statedb.statedb_incident:
    path: ~/.hermes/state.db
  register: prepared

- name: Install it
  hermes_ops.statedb.statedb_incident:
    path: ~/.hermes/state.db
    incident: "{{ prepared.incident }}"
  when: prepared.outcome == 'ready' and not ansible_check_mode
"""

RETURN = r"""
outcome:
  description:
    - V(healthy) means that there was nothing to do, and V(recovered) that the operation is done.
    - V(refused) means that nothing was stopped or replaced. V(failed) and V(rolled_back) come after a stop.
  returned: unless an option is wrong
  type: str
  choices: [healthy, ready, recovered, refused, failed, rolled_back, abandoned, interrupted]
code:
  description: Why it was refused or failed, as a word that never changes. Null after a success.
  returned: unless Ansible rejects an option
  type: str
cause:
  description: Why it was refused, without the next steps.
  returned: for a refusal
  type: str
  version_added: 0.3.0
next_steps:
  description:
    - What can be done about the refusal. Each step has its C(text), and the C(operation) and C(options) that it names.
    - The operation V(again) is this one. The options are named like the variables, without C(statedb_).
  returned: for a refusal
  type: list
  elements: dict
  version_added: 0.3.0
verdict:
  description: The store's verdict before the recovery.
  returned: unless an option is wrong
  type: str
summary:
  description: What happened, in a few lines.
  returned: unless an option is wrong
  type: list
  elements: str
incident:
  description: The incident's id.
  returned: once the store was captured
  type: str
to_install:
  description: The C(path), C(incident), C(hermes_user) and C(hermes_python) for the second call, or for O(along_with).
  returned: if the outcome is V(ready), but not in check mode
  type: dict
  version_added: 0.2.0
services:
  description: The services that the second call would stop and start.
  returned: with RV(to_install)
  type: list
  elements: str
  version_added: 0.2.0
errand:
  description: What M(hermes_ops.statedb.statedb_follow) takes to get the result.
  returned: while the work goes on
  type: str
folder:
  description: The folder with the old files, the journal and the report.
  returned: once the store was captured
  type: str
kept:
  description: The files that were kept, by what they are.
  returned: once the store was captured
  type: dict
report:
  description: The recovery report, with the journal under C(incident).
  returned: once the store was captured, and in check mode
  type: dict
downtime_seconds:
  description: From the start of the stop to the end of the start.
  returned: once the store was captured
  type: float
others:
  description: The same result for each of O(along_with).
  returned: with O(incident)
  type: list
  elements: dict
pruned:
  description: The incident folders that were removed.
  returned: for O(operation=compact)
  type: list
  elements: str
unsaved_turns:
  description:
    - Counts of the files and lines that Hermes set aside when it could not store them.
    - C(to_import) counts the turns that the store lacks, and C(imported) those that O(import_unsaved) brought in.
  returned: once the store was captured
  type: dict
"""

from functools import partial
from itertools import starmap

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.hermes_ops.statedb.plugins.module_utils import setting
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import operation, options
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Store
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import (
    journal_progress,
    outcome,
    prepare,
    targets,
)
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.cutover import run
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import offsite_access


def step(parameters: options.Parameters, *, check_mode: bool) -> options.Outgoing:
    store, settings = options.store(parameters, offsite_access.with_held_keys), operation.settings(parameters)
    if not parameters["incident"]:
        store = targets.one_of(store, settings)
        settings = targets.settings_for(store, settings)
    if check_mode:
        result = prepare.predict(store, settings)
    elif parameters["incident"]:
        prepared = options.incidents([parameters, *({**parameters, **each} for each in parameters["along_with"])])
        work = partial(conclude, prepared, settings, parameters["withdraw"])
        if not parameters["detach"]:
            return work()
        return {
            "changed": True,
            **options.start_in_background(work, lambda: any(starmap(journal_progress.has_begun, prepared))),
        }
    else:
        result = run.begin(store, settings)
        if result["outcome"] == outcome.READY:
            to_install = {**{name: parameters[name] for name in options.STORE}, "incident": result["incident"]}
            to_install.update({} if store.has_sessions else {"path": store.named_path})
            services = run.services_of(store, settings).names
            return {**result, "to_install": to_install, "services": services, "failed": False}
    return {**result, "failed": not outcome.succeeded(result)}


def conclude(prepared: list[tuple[Store, str]], settings: Settings, withdraw: str | None) -> options.Outgoing:
    results = run.conclude(prepared, settings, withdraw)
    changed, failed = any(each["changed"] for each in results), not all(map(outcome.succeeded, results))
    return {**results[0], "others": results[1:], "changed": changed, "failed": failed}


def main() -> None:
    module = AnsibleModule(
        {
            **{
                name: {"type": "str"}
                for name in ("incident", "hermes_home", "host_name", "uploaded", "withdraw", "run")
            },
            "detach": {"type": "bool", "default": False},
            "damage": {"type": "dict"},
            "along_with": {"type": "list", "elements": "dict", "default": []},
            **setting.options_of(Settings),
            "command": {"type": "str"},
            **options.STORE,
            **options.SERVICES,
            **options.FOLDERS,
            **options.OFFSITE,
            **operation.OPTIONS,
            **options.LONG_WORK,
        },
        supports_check_mode=True,
    )
    options.answer(module, lambda parameters: step(parameters, check_mode=module.check_mode))


if __name__ == "__main__":
    main()
