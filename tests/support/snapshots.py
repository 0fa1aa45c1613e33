"""Taking snapshots, and making them old."""

import gzip
import hashlib
import json
import shutil
from datetime import datetime, timedelta, timezone
from pathlib import Path

from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.snapshots import take
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import discovery
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted

from testbed.hermes import hermes_python
from testbed.host_state import kept_for


def store_at(path):
    return discovery.store_at(str(path), Wanted(python=str(hermes_python())))


def snapshot(store, **options):
    return take.snapshot(store_at(store), **options)


def into_the_home(home):
    """Puts the backups and the incidents where 0.1.0 and 0.2.0 kept them."""
    for folder in kept_for(home).glob("state-db-*"):
        shutil.move(folder, home)
    shutil.rmtree(kept_for(home))


def taken(store, folder, kind="full"):
    """In this process, as if the store had no other backup."""
    return take.take(str(store), str(folder), kind, take.Before(None, (0, 0, 1), [], []))


def unpacked(result, folder):
    path = folder / f"{Path(result['snapshot']).name}.db"
    path.write_bytes(gzip.decompress(Path(result["snapshot"]).read_bytes()))
    return path


def backdate(snapshot, **by):
    path = Path(f"{snapshot}.manifest.json")
    manifest = json.loads(path.read_text())
    taken = datetime.fromisoformat(manifest["taken_at"]) - timedelta(**by)
    path.write_text(json.dumps({**manifest, "taken_at": taken.isoformat()}))


def plant(folder, name, *, hours, store="/state.db", content=None, **fields):
    """A snapshot of ours that is so many hours old. Retention and transfer never look inside one."""
    folder.mkdir(parents=True, exist_ok=True)
    content = content or name.encode().ljust(100)
    manifest = {
        "format": 1,
        "kind": "lean" if "lean" in name else "full",
        "store": str(store),
        "taken_at": (datetime.now(timezone.utc) - timedelta(hours=hours)).isoformat(),
        "size": len(content),
        "sha256": hashlib.sha256(content).hexdigest(),
        "counts": {},
        **fields,
    }
    (folder / f"{name}.gz").write_bytes(content)
    (folder / f"{name}.gz.manifest.json").write_text(json.dumps(manifest))
    return folder / f"{name}.gz"


def names(folder):
    return sorted(path.name.removesuffix(".gz") for path in folder.glob("*.gz"))
