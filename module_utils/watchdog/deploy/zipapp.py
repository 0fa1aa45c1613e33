"""Packs the engine into one zipapp for the host's Python. It is built on the host, from the loaded modules."""

from __future__ import annotations

import importlib.util
import io
import marshal
import zipfile
import zlib

from ...process import engine_source
from ...process.loader import is_package

_MAIN = """\
import gc, os, sys, zipimport
# An upgrade replaces the file by its name. This run goes on with the one that it has opened.
sys.path[0] = "/proc/self/fd/%d" % os.open(sys.path[0], os.O_RDONLY)
# Imports are half of a watch job's time, and leave no garbage to look for.
gc.disable()
class Importer(zipimport.zipimporter):
    def get_filename(self, name):  # zipimport's own loads the module's code, only to learn this
        leaf = name.rpartition(".")[2] + ("/__init__" if self.is_package(name) else "")
        return f"{{self.archive}}/{{self.prefix}}{{leaf}}.pyc"
sys.path_hooks.insert(0, Importer)
from {module} import main
gc.freeze()
gc.enable()
sys.exit(main(config=os.path.join(os.path.dirname(os.path.abspath(sys.argv[0])), {config!r})))
"""
_HASH_BASED_UNCHECKED = (1).to_bytes(4, "little")


def sources(module: str, config: str) -> dict[str, bytes]:
    """Returns the archive's members by name. `module` is the one that has the command's `main`."""
    loaded = engine_source.sources()
    members = {"__main__.py": _MAIN.format(module=module, config=config).encode()}
    for name, source in sorted(loaded.items()):
        members[name.replace(".", "/") + ("/__init__.py" if is_package(name, loaded) else ".py")] = source.encode()
    return members


def build(members: dict[str, bytes]) -> bytes:
    """Include bytecode, which Python cannot cache for a zip. Another Python version falls back to the source."""
    buffer = io.BytesIO(b"#!/usr/bin/env python3\n")
    compiled = engine_source.bytecode()  # what this run has imported need not be compiled again
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.comment = importlib.util.MAGIC_NUMBER.hex().encode()
        for name, source in members.items():
            known = compiled.get(name.removesuffix(".py").replace("/", "."))
            code = known or marshal.dumps(compile(source, name, "exec", dont_inherit=True))
            header = importlib.util.MAGIC_NUMBER + _HASH_BASED_UNCHECKED + importlib.util.source_hash(source)
            archive.writestr(zipfile.ZipInfo(name), source, zipfile.ZIP_DEFLATED)
            archive.writestr(zipfile.ZipInfo(name + "c"), header + code)
    return buffer.getvalue()


def is_current(path: str, members: dict[str, bytes]) -> bool:
    """Compare the source, not the bytecode: compiling is slow and may not give the same bytes twice."""
    try:
        with zipfile.ZipFile(path) as archive:
            held = {name: archive.read(name) for name in archive.namelist()}
            compiled_here = archive.comment == importlib.util.MAGIC_NUMBER.hex().encode()
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error):
        return False
    return compiled_here and members == {name: source for name, source in held.items() if name.endswith(".py")}
