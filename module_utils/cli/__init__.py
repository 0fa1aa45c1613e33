"""The statedb command: arguments in, results out."""
