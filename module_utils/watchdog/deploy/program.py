"""Builds the jobs' zipapp from the modules that are loaded.

Python reads a zip's whole directory at each start, so the engine is two members and not hundreds: its sources, and its
bytecode, which Python could not cache for a zip. Another version of Python compiles the sources.
"""

from __future__ import annotations

import importlib.util
import io
import marshal
import zipfile
import zlib

from ...process import engine_source, loader
from ..config import CONFIG
from ..idle import tick

_MAIN = """\
import gc, importlib.util, marshal, os, sys, zipimport
# Imports are half of a watch job's time, and leave no garbage to look for.
gc.disable()
folder = os.path.dirname(os.path.abspath(sys.argv[0]))
# An upgrade replaces the file by its name. This run goes on with the one that it has opened.
sys.path[0] = "/proc/self/fd/%d" % os.open(sys.path[0], os.O_RDONLY)
if sys.argv[1:] == ["run", "--due"]:
    import idle_tick
    if idle_tick.suffices(folder):
        os._exit(0)
read = zipimport.zipimporter(sys.path[0]).get_data
sources = marshal.loads(read("sources"))
exec(sources[{loader!r}])
sys.meta_path.insert(0, Loader(sources, marshal.loads(read("bytecode")).get(importlib.util.MAGIC_NUMBER, {{}})))
from {module} import main
gc.freeze()
gc.enable()
sys.exit(main(config=os.path.join(folder, {config!r})))
"""
_HASH_BASED_UNCHECKED = (1).to_bytes(4, "little")
_MARSHAL_VERSION = 2  # later ones write a value by how many references it has


def built(module: str) -> bytes:
    """`module` has the command's `main`."""
    buffer, magic = io.BytesIO(b"#!/usr/bin/env python3\n"), importlib.util.MAGIC_NUMBER
    known = engine_source.bytecode()  # what this run has imported need not be compiled again
    bytecode = {name: known.get(name) or _compiled(name, source) for name, source in engine_source.sources().items()}
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.comment = magic.hex().encode()
        archive.writestr(zipfile.ZipInfo("bytecode"), marshal.dumps({magic: bytecode}, _MARSHAL_VERSION))
        for name, source in _sources(module).items():
            archive.writestr(zipfile.ZipInfo(name), source)
            if name.endswith(".py"):
                header = magic + _HASH_BASED_UNCHECKED + importlib.util.source_hash(source)
                archive.writestr(zipfile.ZipInfo(name + "c"), header + _compiled(name, source))
    return buffer.getvalue()


def is_current(path: str, module: str) -> bool:
    """Compares the sources, not the bytecode: compiling is slow and may not give the same bytes twice."""
    try:
        with zipfile.ZipFile(path) as archive:
            held = {name: archive.read(name) for name in archive.namelist()}
            compiled_here = archive.comment == importlib.util.MAGIC_NUMBER.hex().encode()
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error):
        return False
    sources = {name: content for name, content in held.items() if name != "bytecode" and not name.endswith(".pyc")}
    return compiled_here and sources == _sources(module)


def _sources(module: str) -> dict[str, bytes]:
    loaded = dict(sorted(engine_source.sources().items()))
    return {
        "__main__.py": _MAIN.format(module=module, config=CONFIG, loader=loader.__name__).encode(),
        "idle_tick.py": loaded[tick.__name__].encode(),
        "sources": marshal.dumps(loaded, _MARSHAL_VERSION),
    }


def _compiled(name: str, source: str | bytes) -> bytes:
    return marshal.dumps(compile(source, name, "exec", dont_inherit=True))
