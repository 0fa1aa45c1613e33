"""Chains of increments as they are stored, and the store that each leads to."""
