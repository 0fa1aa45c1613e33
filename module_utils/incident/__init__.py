"""The recovery sequence and its journal."""
