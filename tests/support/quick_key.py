"""restic takes over two seconds to make a key, and half a second to open it in every call. These keys have its
documented format, but the least work for scrypt."""

import base64
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.poly1305 import Poly1305

from testbed import storage
from testbed.hermes import REPO

_QUICK = {"N": 2, "r": 1, "p": 1}


def make_repository(folder, password):
    """An empty one, as `restic init` leaves it."""
    for name in ("data", "index", "keys", "locks", "snapshots"):
        (folder / name).mkdir(parents=True)
    secret = os.urandom(64)
    config = {"version": 2, "id": os.urandom(32).hex(), "chunker_polynomial": "25b468838dcb75"}
    (folder / "config").write_bytes(_sealed(secret, json.dumps(config).encode()))
    master = {"encrypt": _text(secret[:32]), "mac": {"k": _text(secret[32:48]), "r": _text(secret[48:])}}
    labels = {"created": "2026-01-01T00:00:00Z", "username": "root", "hostname": "one", "kdf": "scrypt"}
    _write_key(folder / "keys", labels, json.dumps(master).encode(), password)


def wrap(program, folder, served):
    """Returns a restic in `folder` that is `program` in every way, but makes each new key quick. `served` is the
    folder behind a server's address."""
    folder.mkdir(exist_ok=True)
    then_quicken = shlex.join(map(str, ("env", f"PYTHONPATH={REPO}", sys.executable, "-m", __name__, served, program)))
    (folder / "restic").write_text(
        f'#!/bin/sh\ncase " $* " in *" init "* | *" key add "*) exec {then_quicken} "$@" ;; esac\nexec {program} "$@"\n'
    )
    (folder / "restic").chmod(0o755)
    return folder / "restic"


def _run_and_quicken(served, *command):
    new_password = sys.stdin.read()
    if status := subprocess.run(command, input=new_password, text=True).returncode:
        sys.exit(status)
    password, address = new_password.strip() or os.environ["RESTIC_PASSWORD"], os.environ["RESTIC_REPOSITORY"]
    (keys,) = Path(address if address.startswith("/") else served).glob("**/keys")
    if not address.startswith("s3:"):
        _quicken(keys, password)
        return
    with tempfile.TemporaryDirectory() as folder:
        _quicken(shutil.copytree(keys, Path(folder), dirs_exist_ok=True), password)
        storage.put_on_s3(Path(folder), f"{address}/keys")


def _quicken(keys, password):
    for path in list(keys.iterdir()):
        key = json.loads(path.read_text())
        if key["N"] != _QUICK["N"]:
            data = base64.b64decode(key["data"])
            _write_key(keys, key, _stream(_derived(key, password), data[:16], data[16:-16]), password)
            path.unlink()


def _write_key(folder, labels, master, password):
    key = {**labels, **_QUICK, "salt": _text(os.urandom(64))}
    content = json.dumps({**key, "data": _text(_sealed(_derived(key, password), master))}).encode()
    (folder / hashlib.sha256(content).hexdigest()).write_bytes(content)


def _derived(key, password):
    work = {"n": key["N"], "r": key["r"], "p": key["p"], "maxmem": 1 << 28}
    return hashlib.scrypt(password.encode(), salt=base64.b64decode(key["salt"]), dklen=64, **work)


def _sealed(secret, plain):
    nonce = os.urandom(16)
    hidden = _stream(secret, nonce, plain)
    pad = Cipher(algorithms.AES(secret[32:48]), modes.ECB()).encryptor().update(nonce)
    return nonce + hidden + Poly1305.generate_tag(secret[48:] + pad, hidden)


def _stream(secret, nonce, data):
    return Cipher(algorithms.AES(secret[:32]), modes.CTR(nonce)).encryptor().update(data)


def _text(data):
    return base64.b64encode(data).decode()


if __name__ == "__main__":
    _run_and_quicken(*sys.argv[1:])
