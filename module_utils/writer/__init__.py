"""Builds, edits and verifies a store of our own."""
