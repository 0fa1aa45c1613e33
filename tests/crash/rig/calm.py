"""A healthy, busy Hermes with restarts and VACUUMs, under probes and the real jobs. No warning may fire."""

from __future__ import annotations

import os
import subprocess
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path
from unittest import mock

from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import handles, probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import store_probe

from testbed import fake_services, gateway
from testbed.hermes import fill, hermes_python, write_config
from testbed.receiver import Receiver
from tests.support.host import Host
from tests.support.snapshots import store_at
from tests.support.watchdog import Healer

# These are true of the machine that runs the soak, however well Hermes is.
_OF_THE_MACHINE = ("wal_reset_bug", "unmanaged_gateway")
_VACUUM = "import hermes_state; db = hermes_state.SessionDB(); db.vacuum(); db.close()"


def rounds(folder: Path, count: int, *, messages: int, with_gateway: bool) -> tuple[Counter[str], list[str]]:
    """Returns what was done, and each warning. Every round has a VACUUM, and every other one a restart."""
    home, totals, warned = folder / "home", Counter[str](), list[str]()
    home.mkdir(parents=True)
    with Host(home) as host, Receiver() as receiver, ExitStack() as stack, ThreadPoolExecutor(1) as pool:
        stack.enter_context(mock.patch.dict(os.environ, AWS_EC2_METADATA_DISABLED="true"))
        fill(home, sessions=messages // 20, messages=messages)
        talk = stack.enter_context(_gateway(home)) if with_gateway else None
        host.start()
        jobs, store = Healer(host, receiver, no_proxy=["127.0.0.1"]), store_at(host.store)

        def be_busy(restarts: bool) -> None:
            if talk:
                talk(restarts)
            subprocess.run([hermes_python(), "-c", _VACUUM], env={**os.environ, "HERMES_HOME": str(home)}, check=True)
            if restarts:
                host.stop()
                host.start()

        for number in range(count):
            busy = pool.submit(be_busy, restarts := bool(number % 2))
            while True:
                seen = [store_probe.examine(store, depth) for depth in probe.DEPTHS]
                for result in (*seen, handles.check(store.path)):
                    warned += (each["message"] for each in result["findings"])
                    warned += (each["message"] for each in result["advisories"] if each["check"] not in _OF_THE_MACHINE)
                warned += map(str, jobs.run())
                totals.update(probes=len(seen), runs=1)
                if busy.done():
                    break
            busy.result()
            totals.update(vacuums=1, restarts=restarts, turns=with_gateway)
        host.stop()
        host.assert_no_commit_lost()
        totals["messages"] = len(host.acked)
    return totals, warned


@contextmanager
def _gateway(home: Path) -> Iterator[Callable[[bool], None]]:
    """Yields a function that has a turn of conversation with the real gateway, after a restart if asked."""
    model = ThreadingHTTPServer((fake_services.LOOPBACK, 0), fake_services.Model)
    irc = fake_services.IrcServer((fake_services.LOOPBACK, 0), fake_services.IrcClient)
    write_config(home, model_port=model.server_address[1], irc_port=irc.server_address[1])

    def talk(restarts: bool) -> None:
        if restarts:
            gateway.stop(home)
        gateway.start(home, str(hermes_python()))
        fake_services.say(f"Remember {os.urandom(4).hex()}", port=irc.server_address[1])

    with model, irc, ExitStack() as running:
        for server in (model, irc):
            threading.Thread(target=server.serve_forever, daemon=True).start()
            running.callback(server.shutdown)
        running.callback(gateway.stop, home)
        yield talk
