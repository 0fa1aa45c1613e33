"""Increments: the rows that changed since the last look, kept in chains that each begin at a snapshot."""
