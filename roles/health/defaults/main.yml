---
# Written by ./dev docs. Edit the role's meta/argument_specs.yml.
statedb_depth: "full"
statedb_tolerate: []
statedb_acknowledge: []
statedb_health_ignore: []
