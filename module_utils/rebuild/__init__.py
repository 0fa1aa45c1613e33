"""Rows in; an indexed, verified store out."""
