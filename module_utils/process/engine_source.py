"""Collects the engine's own source and bytecode, from which workers and zipapps are built."""

from __future__ import annotations

import marshal
import os
import sys
import zipimport
from typing import Any

from .loader import Loader

_PACKAGE = __name__.rsplit(".", 2)[0]

# A worker keeps every module that it was sent, since a worker that it starts may need some that it has not loaded.
_known: Any = sys.modules[__name__].__loader__
_known = _known if hasattr(_known, "bytecode") else Loader({}, {})


def sources() -> dict[str, str]:
    """Returns the source of every loaded engine module. It is cached, since a detached process outlives the zip."""
    parts, known = _PACKAGE.split("."), _known.sources
    known.update({".".join(parts[:length]): "" for length in range(1, len(parts) + 1)})
    for name, module in list(sys.modules.items()):
        if name.startswith(_PACKAGE + ".") and name not in known:
            _remember(name, module)
    return dict(known)


def bytecode() -> dict[str, bytes]:
    """Returns the bytecode of the modules that are already compiled. Only the same version of Python can use it."""
    sources()
    return dict(_known.bytecode)


def compile_once() -> None:
    """Imports the engine from memory. zipimport would compile each module of a zip twice, and cache nothing."""
    archive = sys.modules[__name__].__loader__
    if not isinstance(archive, zipimport.zipimporter) or not __file__.endswith(".py"):
        return
    import zipfile  # too slow to import for every job

    with zipfile.ZipFile(archive.archive) as payload:
        for member in payload.namelist():
            name = member.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            if member.endswith(".py") and name.startswith(_PACKAGE + "."):
                _known.sources[name] = payload.read(member).decode()
    sys.meta_path.insert(0, _known)


def _remember(name: str, module: Any) -> None:
    loader = module.__loader__
    if not hasattr(loader, "get_source"):
        with open(module.__file__, encoding="utf-8") as file:
            _known.sources[name] = file.read()
        return
    _known.sources[name] = loader.get_source(name) or ""
    if module.__file__.endswith(".pyc") or os.path.exists(getattr(module, "__cached__", None) or ""):
        _known.bytecode[name] = marshal.dumps(loader.get_code(name))
