---
# A block that sets _statedb_defer_failures has `failed_when: false` for each of our modules in it. The role's report
# tells of a failure, and then fails the host. See plugin_utils/deferral.py.

# Discovery runs as the login user first. It runs again as root only if that user cannot do the work,
# and `ansible_become: false` forbids that.
_statedb_may_use_root: "{{ ansible_become | default(none) is none or ansible_become | bool }}"
_statedb_asks_for_root: "{{ _statedb_as_login.needs_root | default(false) and _statedb_may_use_root }}"
_statedb_found: "{{ _statedb_as_root if _statedb_as_root.stores is defined else _statedb_as_login }}"
_statedb_stores: "{{ _statedb_found.stores | default([]) }}"

# The work runs as the user who found the stores, whether through the retry as root, -b or the play's own `become`.
# `omit` cannot say that on a block: a task that omits a keyword gets its parent's, which is the same template again.
# The user is set as a variable, since an inventory's ansible_become_user would beat the keyword.
_statedb_become: "{{ _statedb_found.became | default(false) }}"
_statedb_become_user: "{{ _statedb_found.ran_as | default('root') }}"

# The modules' option `offsite`. As one JSON text, it cannot make Ansible blank out parts of their results.
# On its way to a host, plugin_utils/relay.py replaces the password with one that opens only that host's copies.
_statedb_offsite: >-
  {{ statedb_offsite | combine({'host': inventory_hostname, 'restic_path': statedb_restic_path,
                                'series': statedb_offsite_series, 'watchdog_dir': statedb_watchdog_dir}) | to_json
     if statedb_offsite is mapping and statedb_offsite else none }}
