"""rclone's servers for restic, on loopback."""

from __future__ import annotations

import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# testbed/image/ensure installs these.
OLD_RESTIC, NEW_RESTIC = "/usr/bin/restic", "/opt/statedb-testbed/bin/restic"
_RCLONE = "/opt/statedb-testbed/bin/rclone"

LOGIN = "uploader", "s3cr3t-login"
# Without the last, a client that is refused may ask a cloud's metadata address for another key.
S3_KEYS = {"AWS_ACCESS_KEY_ID": "DUMMYKEY", "AWS_SECRET_ACCESS_KEY": "s3cr3t-key", "AWS_EC2_METADATA_DISABLED": "true"}


@contextmanager
def rest(folder: Path, *, append_only: bool, **options: Any) -> Iterator[str]:
    """Yields the repository's address, with its login."""
    flags = [f"--user={LOGIN[0]}", f"--pass={LOGIN[1]}", "--cache-objects=false", f"--append-only={append_only}"]
    with _serving("restic", folder, flags, **options) as port:
        yield f"rest:http://{':'.join(LOGIN)}@127.0.0.1:{port}/"


@contextmanager
def s3(folder: Path) -> Iterator[str]:
    """Yields the address of a bucket, which takes S3_KEYS."""
    (folder / "bucket").mkdir(parents=True, exist_ok=True)
    flags = [f"--auth-key={S3_KEYS['AWS_ACCESS_KEY_ID']},{S3_KEYS['AWS_SECRET_ACCESS_KEY']}"]
    with _serving("s3", folder, flags) as port:
        yield f"s3:http://127.0.0.1:{port}/bucket"


def put_on_s3(folder: Path, address: str) -> None:
    """Makes a folder of the bucket hold just these files. The server would not see a change behind its back."""
    endpoint, _, path = address.removeprefix("s3:").partition("/bucket/")
    login = [
        f"--s3-access-key-id={S3_KEYS['AWS_ACCESS_KEY_ID']}",
        f"--s3-secret-access-key={S3_KEYS['AWS_SECRET_ACCESS_KEY']}",
    ]
    flags = ["--config=", "--s3-provider=Rclone", f"--s3-endpoint={endpoint}", *login]
    subprocess.run([_RCLONE, "sync", *flags, folder, f":s3:bucket/{path}"], env=S3_KEYS, check=True)


@contextmanager
def _serving(protocol: str, folder: Path, flags: list[str], **options: Any) -> Iterator[str]:
    folder.mkdir(exist_ok=True)
    command = [_RCLONE, "serve", protocol, "--config=", "--addr=127.0.0.1:0", *flags, str(folder)]
    log = folder.with_name(f"{folder.name}-{time.monotonic_ns()}.log")
    with log.open("w") as written, subprocess.Popen(command, stderr=written, **options) as server:
        try:
            while not (port := re.search(r"127\.0\.0\.1:([1-9]\d*)/", log.read_text())):
                assert server.poll() is None, log.read_text()
                time.sleep(0.05)
            yield port[1]
        finally:
            server.kill()
