"""Replaces a live store: the plan, the new store, the cutover, and their journal."""
