"""The rows that differ between two states of a store."""
