"""The statedb command and the modules: arguments in, results out."""

from ..host import engine

engine.compile_once()
