"""Brings the Hermes home of a lost host back on another."""
