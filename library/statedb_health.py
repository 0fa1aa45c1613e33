#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: statedb_health
short_description: Give the health of every Hermes store on a host
version_added: 0.1.0
description:
  - Finds the stores as M(hermes_ops.statedb.statedb_discover) does, and probes each. It adds the age of the newest
    snapshot, how the watchdog is doing, and whether a recovery was left unfinished.
  - It changes nothing, and a bad verdict does not fail the task.
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
  - hermes_ops.statedb.statedb.hermes
  - hermes_ops.statedb.statedb.services
  - hermes_ops.statedb.statedb.folders
  - hermes_ops.statedb.statedb.discovery
  - hermes_ops.statedb.statedb.watched
  - hermes_ops.statedb.statedb.long_work
options:
  depth:
    description:
      - As for M(hermes_ops.statedb.statedb_probe).
    type: str
    choices: [quick, full]
    default: full
  acknowledge:
    description:
      - The advisories to leave out, by their C(check), besides those that were acknowledged to the watchdogs.
    type: list
    elements: str
    default: []
    version_added: 0.3.0
"""

EXAMPLES = r"""
- name: Require sound stores before an upgrade
  hermes_ops.statedb.statedb_health:
  register: health
  failed_when: >-
    health.problem is not none or (health.stores + health.others) | rejectattr('verdict', '==', 'healthy') | length > 0
"""

RETURN = r"""
stores:
  description:
    - Each with the result of M(hermes_ops.statedb.statedb_probe), and its C(home), C(profile) and C(user).
    - C(snapshot_age_seconds) is null without a good snapshot. C(restorable_age_seconds) is the age of the newest
      moment that a snapshot or the increments can restore.
    - C(watchdog) has its C(status) (none, stalled, undelivered, alerting or ok) and its open C(problems). Its
      C(release) is null if that is not recorded, and C(outdated) says whether it is older than this collection.
    - C(healings) has the result of each healing by the watchdogs in the last week.
  returned: success
  type: list
  elements: dict
others:
  description:
    - The profiles' other databases, each with its C(path), its path within the profile as C(database), its C(home),
      C(profile) and C(user), and its C(verdict), C(findings), C(advisories) and C(size).
    - A fault that only the watchdogs have seen counts too.
  returned: success
  type: list
  elements: dict
  version_added: 0.3.0
needs_root:
  description: Whether a call as root would find more.
  returned: success
  type: bool
ran_as:
  description: The user that the module ran as.
  returned: success
  type: str
  version_added: 0.2.0
not_checked:
  description: The other users' Hermes, which only root could reach.
  returned: success
  type: list
  elements: str
problem:
  description: Why no store was found, or null.
  returned: success
  type: str
"""


from ansible.module_utils.basic import AnsibleModule
from ansible_collections.hermes_ops.statedb.plugins.module_utils import advisories
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import options
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli.host_info import health
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.setting import names


def check(parameters: options.Parameters, dry_run: bool) -> options.Outgoing:
    given = {name: parameters[name] for name in ("depth", "watchdog_dir")}
    given["ignored"] = names(parameters["health_ignore"])
    given["acknowledged"] = advisories.checked(names(parameters["acknowledge"]))
    return health.survey(options.wanted(parameters), options.controls(parameters), **given, dry_run=dry_run)


def main() -> None:
    depth = {"type": "str", "choices": list(probe.DEPTHS), "default": probe.FULL}
    acknowledge = {"type": "list", "elements": "str", "default": []}
    spec = {"depth": depth, "acknowledge": acknowledge, **options.WATCHED, **options.DISCOVERY, **options.LONG_WORK}
    module = AnsibleModule(spec, supports_check_mode=True)
    options.answer(module, lambda parameters: check(parameters, module.check_mode))


if __name__ == "__main__":
    main()
