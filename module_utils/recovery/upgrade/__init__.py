"""Upgrades Hermes with the operator's own command, and takes that back."""
