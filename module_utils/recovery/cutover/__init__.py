"""Steps 4 to 8: stop, catch up, swap, start and verify."""
