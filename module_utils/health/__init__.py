"""Findings about a store, and the verdict they lead to."""
