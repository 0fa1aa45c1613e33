"""Chooses the conversations for an archive, and writes it."""
