"""Lets the tests' hosts keep what they have compiled, as Python does for files that it imports from a folder.

Ansible sends each module in a zip, so every call compiles it anew. That is a third of the time of a playbook test.
The benchmarks do without this, since real hosts do.
"""

import builtins
import gc
import marshal
import os
import sys

_FOLDER = os.environ.get("STATEDB_TEST_BYTECODE", "/var/cache/test-bytecode")
_compile = builtins.compile


def _compile_once(source, filename, mode, flags=0, dont_inherit=False, *more, **named):
    if flags or more or named or not dont_inherit or mode != "exec" or not isinstance(source, (str, bytes)):
        return _compile(source, filename, mode, flags, dont_inherit, *more, **named)
    from hashlib import sha256

    # The zip has another name in each call.
    key = sha256(ascii((str(filename).rpartition(".zip")[2], sys.version, sys.flags.optimize, os.geteuid())).encode())
    key.update(source.encode(errors="surrogatepass") if isinstance(source, str) else source)
    path = os.path.join(_FOLDER, key.hexdigest())
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_uid == os.geteuid():
                return marshal.loads(file.read())
    except (OSError, EOFError, ValueError):
        pass
    code = _compile(source, filename, mode, dont_inherit=True)
    try:
        with open(draft := f"{path}.{os.urandom(8).hex()}", "xb") as file:
            file.write(marshal.dumps(code))
        os.rename(draft, path)
    except OSError:
        pass
    return code


if os.path.isdir(_FOLDER):
    builtins.compile = _compile_once

# Ansible's own programs make many objects and little garbage. The engine on a host keeps Python's setting.
if os.path.basename(sys.argv[0]).startswith(("ansible", "molecule")):
    gc.set_threshold(200_000)
