"""Removes conversations from the files that statedb keeps, and leaves all other history as it is."""
