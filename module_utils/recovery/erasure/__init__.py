"""Erases conversations: from the store, and then from every copy of it."""
