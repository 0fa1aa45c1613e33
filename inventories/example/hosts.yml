---
# Bare host names are enough: the Hermes user, home, profiles, interpreter and units are discovered.
# docs/reference/variables.md lists every variable.
hermes:
  hosts:
    # You log in as the Hermes user, so nothing needs root.
    agent-1.example.org:
      ansible_user: agent

    # You log in as someone else, with sudo. Add -K to the command if it asks for a password.
    agent-2.example.org:
      ansible_user: ops

    # One of several homes on the host, and two of its profiles.
    shared.example.org:
      statedb_hermes_user: support
      statedb_hermes_home: /srv/support/hermes
      statedb_profiles: [default, tickets]

    # No systemd. The commands run as the Hermes user, with HERMES_HOME set.
    wsl.example.org:
      statedb_stop_command: hermes gateway stop
      statedb_start_command: nohup hermes gateway run &

    # Without an ssh program on the workstation. ansible-core 2.21 dropped this connection.
    legacy.example.org:
      ansible_connection: paramiko_ssh

  # For watchdogs.yml; docs/how-to/get-alerts.md has the other channels. Keep the URLs in a vault.
  # vars:
  #   statedb_alerts:
  #     - type: slack
  #       url: "{{ vault_slack_webhook }}"
  #   statedb_heartbeat_url: "{{ vault_heartbeat_url }}"
