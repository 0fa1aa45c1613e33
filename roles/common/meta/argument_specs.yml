---
argument_specs:
  # There is no main: Ansible would check it once more in each role that depends on this one.
  discover:
    short_description: Find the stores of a host
    description:
      - These variables hold for the roles C(health), C(snapshot), C(watchdog), C(recovery) and C(offsite).
    options:
      statedb_hosts:
        type: raw
        default: hermes
        description: The hosts that the playbook works on. Set it with C(-e).
      statedb_hermes_user:
        type: str
        description: The user that Hermes runs as. By default, every user who has a Hermes home.
      statedb_hermes_home:
        type: str
        description: The Hermes home, where C(~) is the Hermes user's. By default, every home that is found.
      statedb_hermes_python:
        type: str
        description: The Python that Hermes runs on. By default it is found from processes, units and the usual places.
      statedb_profiles:
        type: list
        elements: str
        description: The profiles to work on; C(default) is the home's own store. By default, all.
      statedb_services:
        type: list
        elements: str
        description: Further systemd units to stop and start with a store.
      statedb_stop_command:
        type: str
        description: Without systemd, a shell command that stops Hermes.
      statedb_start_command:
        type: str
        description: The command that starts it again. Both run as the Hermes user, with C(HERMES_HOME) set to the profile.
      statedb_work_dir:
        type: str
        description: >-
          A folder on the host, writable by the Hermes user, for the copies that checks and recoveries need.
          By default they are made beside the store.
      statedb_snapshot_dir:
        type: str
        description: >-
          A folder on the host for the snapshots, which go in C(USER/PROFILE) below it. Those in the default place still count.
          By default they are in C(.statedb) beside the home, or else below C(/var/lib/statedb).
      statedb_watchdog_dir:
        type: str
        default: ~/.local/state/statedb
        description: The watchdogs' program, settings and saved state are in a folder below this one.
      statedb_offsite:
        # It is checked where an error cannot show a secret.
        type: raw
        description: >-
          It turns on the copies off the host. It has restic's C(repository) and C(password), and in C(env) any further
          variables for restic. Each host gets a password that is derived from that one. To change it, give the old one
          as C(old_password).
      statedb_offsite_keep:
        type: raw
        default: 30d
        description: >-
          How long the copies off the host are kept, counted back from the last complete one. Write months as days,
          such as C(180d).
      statedb_offsite_series:
        type: raw
        description: >-
          Whose copies to restore from, if several homes have sent copies under one name. The refusal lists them.
      statedb_offsite_exclude:
        type: list
        elements: str
        description: >-
          Shell patterns for paths within a home or a profile, such as C(logs), that are not sent off the host. A full path
          can also name something outside the home.
      statedb_restic_path:
        type: str
        description: The restic program on the host. By default, the distribution's package is installed if restic is missing.
      statedb_report_dir:
        type: str
        description: Where reports go on the workstation. By default, C(statedb-reports) in the current folder.
      statedb_playbook_command:
        type: str
        description: >-
          How the commands in alerts, reports and refusals begin. By default, with this run's inventory and options.
          Set it where the inventory's path changes from run to run, as in AWX.
