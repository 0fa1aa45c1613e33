"""Moves a home from one host to another, through the workstation."""
