"""Imports the engine from memory. A worker runs this file first, so it must not import any other engine module."""

from __future__ import annotations

import marshal
from importlib.machinery import ModuleSpec
from types import ModuleType


class Loader:
    """`sources` and `bytecode` are keyed by module name. Each module that has to be compiled is added to `bytecode`."""

    def __init__(self, sources: dict[str, str], bytecode: dict[str, bytes]) -> None:
        self.sources, self.bytecode = sources, bytecode
        self._listed, self._packages = 0, set[str]()

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if name not in self.sources:
            return None
        if self._listed != len(self.sources):
            self._listed, self._packages = len(self.sources), {each.rpartition(".")[0] for each in self.sources}
        return ModuleSpec(name, self, is_package=name in self._packages)  # type: ignore[arg-type]

    def create_module(self, _: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name not in self.bytecode:
            self.bytecode[name] = marshal.dumps(compile(self.sources[name], name, "exec", dont_inherit=True))
        exec(marshal.loads(self.bytecode[name]), vars(module))
