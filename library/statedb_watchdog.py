#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: statedb_watchdog
short_description: Install the scheduled checks, snapshots and alerts for one Hermes home
version_added: 0.1.0
description:
  - Installs the C(statedb) zipapp, its configuration and its schedule, as the Hermes user. The jobs find the home's
    profiles anew at each run.
  - Every value is checked before anything changes. An upgrade replaces the zipapp in one step and keeps the jobs'
    memory. A change of scheduler takes the jobs out of the other schedulers.
  - With O(heal=lossless) and system units, it needs root whenever the right to stop and start them has to change.
  - Durations have a unit, such as C(5m), C(6h) or C(2d). Sizes are such as C(500MB) or C(2GiB).
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
  - hermes_ops.statedb.statedb.hermes
  - hermes_ops.statedb.statedb.offsite
  - hermes_ops.statedb.statedb.folders
  - hermes_ops.statedb.settings.watchdog
attributes:
  diff_mode:
    details: It shows the settings and the schedule. Of a secret, it only shows whether it changes.
    support: full
options:
  hermes_home:
    description: The Hermes home. C(~) is the Hermes user's home.
    type: str
    default: ~/.hermes
  state:
    description: V(absent) removes the jobs, the program, its memory and its metrics. The snapshots stay.
    type: str
    choices: [present, absent]
    default: present
  scheduler:
    description:
      - V(cron) is the Hermes user's crontab. V(systemd) is a timer in that user's manager, which is made to linger.
      - V(hermes) is Hermes' own cron, which stops with the gateway.
      - With V(none), start C(statedb.pyz run --due) yourself every minute.
      - V(auto) is V(cron) if that runs, and else V(systemd).
    type: str
    choices: [cron, systemd, hermes, none, auto]
    default: cron
  profiles:
    description: Look after these profiles only. V(default) is the home's own store.
    type: list
    elements: str
    default: []
  services:
    description: Units whose journal is read, and that a healing stops and starts, besides those named C(hermes*).
    type: list
    elements: str
    default: []
  stop_command:
    description: For O(heal), a shell command that stops a Hermes that has no unit and no container.
    type: str
    version_added: 0.2.0
  start_command:
    description: For O(heal), the command that starts it again.
    type: str
    version_added: 0.2.0
  acknowledge:
    description: The advisories that are not to be told, by their C(check), such as C(wal_reset_bug).
    type: list
    elements: str
    default: []
    version_added: 0.3.0
  health_ignore:
    description: Shell patterns for paths within a home, of databases that are not to be checked.
    type: list
    elements: str
    default: []
  offsite_exclude:
    description: Shell patterns for paths within a home that are not sent off the host.
    type: list
    elements: str
    default: []
    version_added: 0.2.0
  alerts:
    description: The channels that get every alert. Syslog always does.
    type: list
    elements: dict
    default: []
    suboptions:
      type:
        description: One of C(slack), C(telegram), C(discord), C(ntfy), C(webhook) and C(hermes).
        type: str
      url:
        description: The webhook, or the ntfy topic's URL. For Telegram, another Bot API server.
        type: str
      token:
        description: The Telegram bot's token, or a bearer token for ntfy or a plain webhook.
        type: str
      chat_id:
        description: The Telegram chat.
        type: str
      message_thread_id:
        description: The topic, in a Telegram group that has topics.
        type: str
      target:
        description: What C(hermes send --to) takes, such as C(telegram) or C(discord:#ops).
        type: str
  test_alert:
    description:
      - Send a test to each channel and the heartbeat, and fail if one does not take it. It is no change.
      - The test has the environment that the scheduler gives the jobs, not that of this login.
    type: bool
    default: false
  heartbeat_url:
    description:
      - A dead-man service's URL, requested after each watch job. It is told if alerts cannot get out.
      - C({host}) and C({home}) in it stand for the names of the host and of the Hermes home.
    type: str
  proxy_url:
    description: The HTTP proxy for alerts and the heartbeat, with its login if it needs one.
    type: str
  no_proxy:
    description: Hosts and domains that are reached without a proxy.
    type: list
    elements: str
    default: []
  ca_file:
    description: A PEM file on the host, with certificate authorities to trust besides the system's.
    type: str
  metrics_dir:
    description: The node exporter's textfile folder. The Hermes user must be able to write it.
    type: str
  watchdog_dir:
    description: The program, its configuration and its memory go into a folder below this one.
    type: str
    default: ~/.local/state/statedb
  host_name:
    description: What alerts call this host, also after C(--limit). By default, its own name.
    type: str
  playbook_command:
    description: How the commands in alerts begin. The playbook and C(--limit) are added.
    type: str
    default: ansible-playbook
"""

EXAMPLES = r"""
- name: Watch the store, and tell Slack
  hermes_ops.statedb.statedb_watchdog:
    alerts:
      - type: slack
        url: "{{ vault_slack_webhook }}"
    test_alert: true
"""

RETURN = r"""
changes:
  description: What was changed, or in check mode would be.
  returned: success
  type: list
  elements: str
program:
  description: The zipapp's path.
  returned: success
  type: str
similar_jobs:
  description: Where other jobs seem to do the same work. They are left alone.
  returned: success
  type: list
  elements: str
test_alert:
  description: For each channel that was tested, and for C(heartbeat), why the test did not arrive, or null.
  returned: success
  type: dict
scheduler:
  description: The scheduler that starts the jobs.
  returned: success
  type: str
summary:
  description: All of this and any warnings, as lines for the operator.
  returned: success
  type: list
  elements: str
"""


from ansible.module_utils.basic import AnsibleModule
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main as command
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import (
    options,
    protect,  # noqa: F401 (it loads all that the zipapp needs)
)
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.config import DEFAULT_PARENT, OPTIONS
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.deploy import deploy

CHANNEL = {
    **{name: {"type": "str"} for name in ("type", "chat_id", "message_thread_id", "target")},
    **{name: {"type": "str", "no_log": True} for name in ("url", "token")},
}


def main() -> None:
    module = AnsibleModule(
        {
            **options.HERMES,
            **options.SERVICES,
            **options.FOLDERS,
            **options.OFFSITE,
            "hermes_home": {"type": "str", "default": "~/.hermes"},
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "scheduler": {"type": "str", "choices": list(deploy.SCHEDULERS), "default": "cron"},
            **{name: {"type": "list", "elements": "str", "default": []} for name in deploy.LISTS},
            "alerts": {"type": "list", "elements": "dict", "default": [], "options": CHANNEL},
            "test_alert": {"type": "bool", "default": False},
            "heartbeat_url": {"type": "str", "no_log": True},
            "proxy_url": {"type": "str", "no_log": True},
            "ca_file": {"type": "str"},
            "metrics_dir": {"type": "str"},
            "watchdog_dir": {"type": "str", "default": DEFAULT_PARENT},
            "host_name": {"type": "str"},
            "playbook_command": {"type": "str", "default": "ansible-playbook"},
            **OPTIONS,
        },
        supports_check_mode=True,
    )

    def work(parameters: options.Parameters) -> options.Outgoing:
        given = {**parameters, "offsite": options.offsite(parameters)}
        result, troubles = deploy.deploy(given, command.__name__, dry_run=module.check_mode)
        return {**result, "failed": True, "msg": " ".join(troubles)} if troubles else result

    options.answer(module, work)


if __name__ == "__main__":
    main()
