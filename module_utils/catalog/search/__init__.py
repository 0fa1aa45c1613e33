"""Finds conversations in a store and in all its points. No other code shows their text."""
