"""Runs one function of the engine under another interpreter, as another user.

The engine's source travels through the pipe, so the other side needs nothing installed and reads
no file of ours. The job is pickled. Results are JSON, because root must not unpickle what another user sends.
"""

from __future__ import annotations

import gc
import importlib.util
import json
import os
import pickle
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Any, TypedDict, TypeVar, cast

from .. import errors, next_step, progress
from ..host import containers, holders, mounts, programs
from ..host.accounts import Account
from ..host.processes import Process
from . import engine_source, failures, loader
from .deadline import Overdue

T = TypeVar("T")

PROGRAM = "statedb.pyz"

_LONGEST_START = 300
# The way up from a folder that is yet to be made can end at one of these.
_THE_IMAGES_OWN = ("/", "/var", "/var/lib")

# Every release's bootstrap ends with this line, so `is_ours` recognises the workers of other releases too.
_SERVE = 'importlib.import_module(job["worker"]).serve(job)'
_BOOTSTRAP = f"""
import sys
sys.path[:] = filter(None, sys.path)
import gc
gc.disable()
import importlib.util, pickle
job = pickle.load(sys.stdin.buffer)
job["bytecode"].update(job.pop("by_version").get(importlib.util.MAGIC_NUMBER, ()))
job["sent"] = list(job["bytecode"])
exec(job["sources"][job["loader"]])
sys.meta_path.insert(0, Loader(job["sources"], job["bytecode"]))
{_SERVE}
"""
_FIND = "import importlib.util, sys; sys.path[:] = filter(None, sys.path); print(bool(importlib.util.find_spec({!r})))"

# Compiling takes longer than most jobs. A worker's bytecode is reused only for the same interpreter and user.
_bytecode: dict[tuple[str, int], dict[str, bytes]] = {}


class Job(TypedDict):
    sources: dict[str, str]
    bytecode: dict[str, bytes]
    by_version: dict[bytes, dict[str, bytes]]  # the caller's own bytecode, for the same version of Python
    sent: list[str]  # the modules that the worker did not have to compile
    loader: str
    worker: str
    work: bytes  # pickled apart, since it can be read only once the engine can be imported
    niceness: int


def call(python: str, account: Account, variables: dict[str, str], work: partial[T], folders: Iterable[str] = ()) -> T:
    """`work` is a module-level function of the engine, with its arguments. A container gets the folders of those, and
    such of `folders` as exist."""
    job: Job = {
        "sources": engine_source.sources(),
        "bytecode": _bytecode.setdefault((python, account.uid), {}),
        "by_version": {importlib.util.MAGIC_NUMBER: engine_source.bytecode()},
        "sent": [],
        "loader": loader.__name__,
        "worker": __name__,
        "work": pickle.dumps((work, next_step.in_use()), protocol=5),
        "niceness": os.getpriority(os.PRIO_PROCESS, 0),
    }
    paths = _paths([work.args, work.keywords, variables, list(filter(os.path.isdir, folders))])
    with tempfile.TemporaryFile() as stderr:
        with _started(python, account, variables, _BOOTSTRAP, paths, stderr) as child:
            answer = _exchange(child, job)
        if "result" in answer:
            return cast(T, answer["result"])
        if "error" in answer:
            raise failures.from_json(answer["error"])
        raise _ended_early(python, child, stderr)


def can_import(python: str, account: Account, variables: dict[str, str], module: str) -> bool:
    """True if that interpreter can import the module. Cheaper than `call`, since the engine is not sent."""
    with tempfile.TemporaryFile() as stderr:
        with _started(python, account, variables, _FIND.format(module), _paths(variables), stderr) as child:
            answer = child.communicate(timeout=_LONGEST_START)[0].split()[-1:]
        if answer not in ([b"True"], [b"False"]):
            raise _ended_early(python, child, stderr)
    return answer == [b"True"]


def is_ours(process: Process) -> bool:
    """True if the process is a statedb worker or scheduled job. These hold a store only while they read it."""
    return any(_SERVE in word or os.path.basename(word) == PROGRAM for word in process.argv[:4])


def serve(job: Job) -> None:
    """Runs in the worker process: executes the job that `call` sent."""
    os.nice(max(0, job["niceness"] - os.nice(0)))  # a container does not inherit the caller's niceness
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever Hermes prints stays out of our answers

    turn = threading.Lock()

    def send(**message: Any) -> None:
        # If the caller has died, the current step still finishes.
        with turn, suppress(BrokenPipeError):
            print(json.dumps(message), file=channel, flush=True)

    progress.listen(lambda *update: send(progress=update))
    try:
        work, wording = pickle.loads(job["work"])
        # The imports are done. They left no garbage, so the collector need never look at what they made.
        gc.freeze()
        gc.enable()
        send(compiled={name: code.hex() for name, code in job["bytecode"].items() if name not in job["sent"]})
        with next_step.worded_by(wording):
            send(result=work())
    except Exception as error:
        send(error=failures.to_json(error))


def _to_mount(paths: Iterable[str], account: Account) -> Iterator[str]:
    """Root's engine mounts whatever it is told to, past any closed folder, and the user's links and journals choose
    these paths. So only those are mounted that the account reaches by itself."""
    seen_by_root = {path: holders.identity(path) for path in paths}
    with account.acting():
        reached = [path for path, file in seen_by_root.items() if file and holders.identity(path) == file]
    for path in reached:
        # The user could swap a folder inside a volume for a link before the engine gets to it, but not the volume.
        volumes = (each.folder for each in account.passages if mounts.is_within(path, each.folder))
        yield next(volumes, path) if os.path.realpath(path) == path else path


def _paths(given: Any) -> Iterator[str]:
    """Yields the folder of each path in a job's arguments. A file's sidecars and scratch space are in its folder."""
    given = getattr(given, "__dict__", given)
    if isinstance(given, (list, tuple, dict)):
        for each in given.values() if isinstance(given, dict) else given:
            yield from _paths(each)
    elif isinstance(given, str) and given.startswith("/"):
        while not os.path.isdir(given):
            given = os.path.dirname(given)
        if given not in _THE_IMAGES_OWN:
            yield given


def _exchange(child: subprocess.Popen[bytes], job: Job) -> Any:
    """Sends the job, and returns the answer that has its result or its error."""
    assert child.stdin and child.stdout
    with suppress(BrokenPipeError), child.stdin:
        child.stdin.write(pickle.dumps(job, protocol=5))
    for line in child.stdout:
        if line.startswith((b'{"result"', b'{"error"')):
            return json.loads(line)
        if line.startswith(b'{"compiled"'):
            job["bytecode"].update({name: bytes.fromhex(code) for name, code in json.loads(line)["compiled"].items()})
        if line.startswith(b'{"progress"'):
            progress.report(*json.loads(line)["progress"])
    return {}


@contextmanager
def _started(
    python: str, account: Account, variables: dict[str, str], script: str, paths: Iterable[str], stderr: IO[bytes]
) -> Iterator[subprocess.Popen[bytes]]:
    command, options, passages, container = [python], account.spawn_options(**variables), account.passages, None
    if containers.IN_IMAGE.fullmatch(python):
        container, shared = containers.WORKER + os.urandom(6).hex(), _to_mount(paths, account)
        command, options, passages = containers.command(python, container, account, variables, shared), {}, ()
    try:
        with mounts.through(passages):
            child = subprocess.Popen(
                [*command, "-B", "-c", script],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                umask=0o077,
                **options,
            )
    except OSError as error:
        raise errors.StatedbError(
            f"{account.name} cannot run {python}: {error.strerror}.",
            next_step.step("Name Hermes' interpreter with {hermes_python}."),
            code="no_interpreter",
        ) from None
    with child:
        try:
            yield child
        except (Overdue, subprocess.TimeoutExpired) as error:
            if container:
                containers.end_worker(python, container)
            child.kill()
            if isinstance(error, Overdue):
                raise
            raise programs.TimedOut(f"{python} did not start within {_LONGEST_START} s. Check the host.") from None


def _ended_early(python: str, child: subprocess.Popen[bytes], stderr: IO[bytes]) -> errors.StatedbError:
    stderr.seek(0)
    last_line = stderr.read().decode(errors="replace").strip().rpartition("\n")[2][:300]
    return errors.StatedbError(
        f"{python} ended with status {child.returncode} before its work was done. {last_line} "
        "Check the host's memory and that this is Python 3.9 or later, then try again.",
        code="process_died",
    )
