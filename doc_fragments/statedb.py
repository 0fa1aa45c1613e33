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
      - A C(hermes) launcher will do, and is the way to name the Python of Hermes' installer.
      - One in a container's image is written as C(podman:IMAGE:/path/to/python), or the same with C(docker).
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

    OPERATION = r"""
options:
  operation:
    description:
      - V(recover) applies the mildest remedy for whatever is wrong. V(restore) goes back to a copy, and V(merge) adds
        the rows that only a copy has. V(rollback) undoes the last operation. V(reset) installs an empty store.
        V(compact) makes the file smaller, and prunes incident folders. V(erase) installs a store without O(sessions),
        and leaves its copies to M(hermes_ops.statedb.statedb_erase).
    type: str
    choices: [recover, restore, merge, rollback, reset, erase, compact]
    default: recover
  end_foreign_holders:
    description:
      - End the Hermes user's processes that hold the store and are no service, such as an open chat.
        They are not started again. Without this they make the recovery refuse.
    type: bool
    default: false
  restore_from:
    description:
      - For V(restore) and V(merge), a time, V(latest), a snapshot's label or name, or a path on the host.
      - A time means the last increment or good snapshot of that time or before, in UTC.
    type: str
  sessions:
    description:
      - For V(restore) and V(merge), the ids of the only conversations to bring back. All else stays as it is.
      - For V(erase), those to leave out.
    type: list
    elements: str
    default: []
    version_added: 0.2.0
  files:
    description:
      - The only files, folders and databases to work on, as paths within the profile. All else stays as it is.
      - A folder means its plain files, and not the databases in it. V(recover) and V(merge) take only databases.
    type: list
    elements: str
    default: []
    version_added: 0.3.0
  archive_after:
    description:
      - For V(compact), first move the conversations that ended longer ago than this into an archive, such as V(90d).
    type: raw
    default: "off"
    version_added: 0.3.0
  import_unsaved:
    description:
      - For V(recover), bring in the turns that Hermes set aside when it could not store them.
    type: bool
    default: false
    version_added: 0.2.0
  upload:
    description:
      - For V(restore) and V(merge), a copy on the workstation instead.
    type: str
"""

    WATCHED = r"""
options:
  watchdog_dir:
    description:
      - As it was given to M(hermes_ops.statedb.statedb_watchdog).
    type: str
  health_ignore:
    description:
      - Shell patterns for databases that are left alone, besides those that the watchdogs were told to ignore.
    type: list
    elements: str
    default: []
    version_added: 0.3.0
"""

    FOLDERS = r"""
options:
  snapshot_dir:
    description:
      - A folder that has the store's snapshots in C(USER/PROFILE). By default they are in C(.statedb) beside the home.
      - Any that lie in the default place still count.
    type: str
  work_dir:
    description:
      - A folder that the Hermes user can write, for the copies that the work needs.
      - By default they lie beside the store.
    type: str
"""

    OFFSITE = r"""
options:
  offsite:
    description:
      - Where the copies off the host are, as a dictionary or its JSON text. It has restic's C(repository) and
        C(password), and further variables for restic in C(env).
      - C(host) is the name under which this host's copies are kept, by default its own. C(restic_path) names restic.
      - The host is not given C(password), but one that the workstation derives from it. While you change the password,
        give the old one as C(old_password).
      - C(series) says whose copies to read, if several homes have sent under one name. C(watchdog_dir) says where the
        watchdogs are, since a key is only removed once they no longer use it.
      - Prefer the JSON text. Ansible blanks out each value of a dictionary wherever it occurs in the result.
    type: json
    version_added: 0.2.0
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
"""

    STARTING = r"""
options:
  settle_seconds:
    description:
      - How many seconds Hermes must run after its start before it is checked a second time.
    type: float
    default: 10
  start_timeout:
    description:
      - How many seconds the gateway may take to open its store, and one more for each 50 MB.
    type: float
    default: 120
"""

    DISCOVERY = r"""
options:
  hermes_home:
    description:
      - Take this home and its profiles only. C(~) is the Hermes user's home.
    type: str
  profiles:
    description:
      - Take these profiles only. V(default) is the home's own store.
    type: list
    elements: str
    default: []
"""

    LONG_WORK = r"""
options:
  answer_after:
    description:
      - If the work takes more seconds than this, it goes on by itself, and the module returns C(errand) and
        C(progress). M(hermes_ops.statedb.statedb_follow) then gets its result.
      - By default the module waits for the end.
    type: float
  show_progress:
    description:
      - Wait for the end, and meanwhile print on the workstation how far the work is. A connection that drops is made
        again. Use this or O(answer_after).
    type: bool
    default: false
    version_added: 0.2.0
"""

    PROGRESS = r"""
options:
  show_progress:
    description:
      - Wait for as long as it takes, and meanwhile print on the workstation how far the work is. A connection that
        drops is made again.
    type: bool
    default: false
    version_added: 0.2.0
"""
