"""Documentation that the modules share. The options themselves are in module_utils/cli/options.py."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
author:
  - The hermes_ops.statedb maintainers
requirements:
  - Linux, with Python 3.9 or later
options: {}
attributes:
  check_mode:
    description: Can run in check mode, and then predicts its result without changing anything.
    support: full
  diff_mode:
    description: Returns what changed, in diff mode.
    support: none
"""

    HERMES = r"""
options:
  hermes_user:
    description:
      - The user that Hermes runs as. When the module runs as root, all work on files is done as this user.
      - By default, the owner of the store's folder.
    type: str
  hermes_python:
    description:
      - Hermes' interpreter. Search indexes are judged and built under it, since SQLite versions disagree about them.
      - By default it is found from Hermes' processes, its units and the usual places. If there is none, the module's
        own is used, and the result says what was not checked.
    type: str
"""

    PATH = r"""
options:
  path:
    description:
      - The database, or the Hermes home that holds C(state.db).
    type: str
    required: true
"""

    SERVICES = r"""
options:
  services:
    description:
      - Further systemd units to stop and start with the store.
      - Units named C(hermes*) that serve the store, and units whose main process holds it, are found without this.
    type: list
    elements: str
    default: []
  stop_command:
    description:
      - A shell command that stops Hermes, for hosts without systemd. It needs O(start_command).
      - It runs as the Hermes user, with E(HERMES_HOME) set to the store's profile.
    type: str
  start_command:
    description:
      - A shell command that starts Hermes again. It runs like O(stop_command), and only if Hermes was running.
    type: str
  end_foreign_holders:
    description:
      - Send SIGTERM to the Hermes user's processes that hold the store and are no service, such as an open chat.
        They are not started again. Without this they make the recovery refuse.
    type: bool
    default: false
"""
