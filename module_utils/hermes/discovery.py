"""Finding Hermes on a host: its users, homes, profiles and interpreters."""

from __future__ import annotations

import os
import platform
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ..errors import BadSetting, StatedbError
from ..host import accounts, containers, files, routes
from ..host.accounts import Account
from ..host.systemd import Manager
from ..next_step import name_of, step
from . import homes, in_container, launches, places, service_discovery
from .homes import UNIT_PATTERN
from .store import Store, Wanted, make

_ANY = Wanted()


def store_at(path: str, wanted: Wanted = _ANY) -> Store:
    """Returns the store at a path, or in the folder at that path."""
    require_linux()
    store = file_at(path, wanted)
    require_fit_for_root(store.folder, store.account)
    return store


def file_at(path: str, wanted: Wanted = _ANY) -> Store:
    """Like `store_at`, but not limited to Linux. For work that neither inspects processes nor controls services."""
    if not path.strip():
        raise StatedbError("The path is empty. Name a database, such as ~/.hermes/state.db.", code="bad_path")
    named = accounts.by_name(wanted.user) if wanted.user else None
    path = os.path.abspath((named or accounts.current()).expand(path))
    if os.path.isdir(path) or _is_deleted(path):
        path = os.path.join(path, homes.STORE)
    given, name = path, homes.STORE
    if split := places.split_database(path):
        path, name = os.path.join(split[0], homes.STORE), split[1]
    if not (os.path.isdir(os.path.dirname(path)) or _is_deleted(os.path.dirname(path))):
        message = f"{os.path.dirname(path)} is no folder that {accounts.current().name} can enter. Check the path."
        raise StatedbError(message, code="bad_path")
    # Choose the account to work as before following a symlink to the store.
    folder = os.path.realpath(os.path.dirname(path))
    worker = (named or _owner(path)) if accounts.is_root() else accounts.current()
    _require_no_link_for_root(given, worker)
    account = as_in_its_container(worker, homes.split_profile(folder)[0])
    work_folder(wanted.work_dir, account)
    if not wanted.dest and (left := places.of_deleted_profile(folder)) and not places.was_home(folder):
        return make(folder, account, wanted._replace(dest=left)).database(name)
    return make(folder, account, wanted, name=name, path=os.path.realpath(path))


def _is_deleted(folder: str) -> bool:
    """True for a home or a profile that is gone, but has left backups."""
    real = os.path.realpath(folder)
    return not files.may_exist(real) and (places.was_home(real) or bool(places.of_deleted_profile(real)))


def require_fit_for_root(folder: str, account: Account) -> None:
    """Root follows links and reads records in a home that it works on as itself, so that home must be root's."""
    if account.uid or not os.path.isdir(folder):
        return
    _require_no_link_for_root(folder, account)
    status = os.stat(folder)
    owners = [status.st_uid]
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) and not status.st_mode & stat.S_ISVTX:
        with os.scandir(folder) as entries, suppress(FileNotFoundError):
            owners += (each.stat(follow_symlinks=False).st_uid for each in entries)
    if other := next(filter(None, owners), None):
        raise _not_as_root(f"{accounts.by_uid(other).name} can write in {folder}", other)


def _require_no_link_for_root(path: str, account: Account) -> None:
    links = routes.to(path).links
    if links and not account.uid:
        raise _not_as_root(f"{links[0].path} is a link of {accounts.by_uid(links[0].uid).name}'s", links[0].uid)


def _not_as_root(cause: str, uid: int) -> StatedbError:
    user = accounts.by_uid(uid).name
    by_hand = step("If Hermes runs as that user, run this with sudo -u {}.", user)
    return StatedbError(
        f"The work would run as root, but {cause}. Nothing was changed.",
        step("If Hermes runs as that user, set {hermes_user}={}, or run this as that user.", user, otherwise=by_hand),
        step("If it runs as root, give that path to root."),
        code="wrong_user",
    )


def as_in_its_container(account: Account, home: str) -> Account:
    """Gives the account the group and the access to the home that it has in its container. A native Hermes' account is
    returned unchanged: there, a wrong group or an unreachable home is a fault that must not be hidden."""
    if not account.needs_switch:
        return account
    if not os.path.isdir(home):
        keeper = places.keeper(home)
        return account.reaching(home) if keeper and keeper.uid == account.uid else account
    reaching, status = account.reaching(home), os.stat(home)
    is_owner = status.st_uid == account.uid
    if reaching == account and not (is_owner and status.st_gid != account.gid):
        return account
    installation = in_container.serving(home)
    inside = installation and installation.account
    if inside and inside.uid == account.uid:
        return reaching._replace(gid=inside.gid)
    # Anyone can link to a home, and must not be led past the folders that keep them from it.
    if not is_owner and (status.st_uid or account.has_entry):
        return account
    if installation:
        return reaching
    # After `compose down` there is no container to ask.
    is_anothers = os.path.basename(home) == ".hermes" and os.stat(os.path.dirname(home)).st_uid != account.uid
    if not account.has_entry or containers.is_on_a_volume(home) or (is_anothers and is_owner and reaching != account):
        return reaching._replace(gid=status.st_gid) if is_owner and status.st_gid else reaching
    return account


def account_of(home: str) -> Account:
    """Returns the account that root switches to for work in this home."""
    route = routes.to(home)
    installation = None if route.links else in_container.serving(route.end)
    account = (installation and installation.account) or _owner(os.path.join(home, homes.STORE))
    return as_in_its_container(account, route.end)


def work_folder(given: str | None, account: Account) -> str | None:
    if not given or not given.strip():
        return None
    folder = account.expand(given.strip())
    if not os.path.isabs(folder) or not account.may_write(os.path.realpath(folder)):
        message = f"{name_of('work_dir')} is {given!r}. Give the full path of a folder that {account.name} can write."
        raise BadSetting(message)
    return os.path.realpath(folder)


def find_homes(user: str | None, home: str | None) -> list[tuple[str, Account]]:
    """Returns every visible Hermes home, or only the named one, each with its account."""
    require_linux()
    named = accounts.by_name(user) if user else None
    home = home and home.strip()
    if home:
        users = [named] if named else [accounts.current(), *accounts.everyone()] if home.startswith("~") else []
        folders = [each.expand(home) for each in users] or [home]
        if not all(map(os.path.isabs, folders)):
            message = f"{name_of('hermes_home')} is {home!r}. Give a full path, or one that starts with ~."
            raise BadSetting(message)
        runs_as = who_runs_them([homes.split_profile(os.path.realpath(each))[0] for each in folders])
    else:
        runs_as = who_runs_them()
        users = [named] if named else [accounts.current(), *accounts.everyone()]
        folders = [os.path.join(each.home, ".hermes") for each in users]
        # Anyone can start a process that names any folder, so trust only root and the folder's owner.
        in_use = ((homes.split_profile(folder)[0], uid) for folder, uid in _folders_in_use())
        folders += [folder for folder, uid in in_use if uid in (0, _owner(os.path.join(folder, homes.STORE)).uid)]
        # A home on a named volume may have no container, as after `compose down`.
        folders += [*runs_as, *filter(in_container.was_used, containers.volumes())]
    found: dict[str, Account] = {}
    paths = map(os.path.normpath, folders)
    ways = {each: routes.to(each) for each in paths if homes.is_home(each) or places.was_home(os.path.realpath(each))}
    owners = {folder: _user_of(folder, route, runs_as) for folder, route in ways.items()}
    # A link to somebody else's home must not take that home from its own user.
    for folder in sorted(ways, key=lambda each: _is_borrowed(ways[each], owners[each])):
        if home or not named or owners[folder].uid == named.uid:
            _require_no_link_for_root(folder, named or owners[folder])
            found.setdefault(ways[folder].end, named or owners[folder])
    return [(home, as_in_its_container(account, homes.split_profile(home)[0])) for home, account in found.items()]


def other_users(found: Sequence[tuple[str, Account]], *, narrowed: bool) -> list[str]:
    """Returns the users whose Hermes only root could reach. `narrowed`: the inventory names the Hermes to use."""
    if accounts.is_root():
        return []
    users = {account.name for _, account in found}
    if not narrowed:
        users |= {accounts.by_uid(process.uid).name for process in launches.on_host()}
        users |= {status.user for status in Manager().installed(UNIT_PATTERN) if launches.runs_hermes(status.argv)}
    return sorted(users - {accounts.current().name, str(os.geteuid())})


def require_linux() -> None:
    if platform.system() != "Linux":
        raise StatedbError(
            f"This host runs {platform.system()}. Only Linux is supported, WSL2 included.", code="unsupported_host"
        )


def who_runs_them(about: Sequence[str] = ()) -> dict[str, Account | None]:
    """Returns the account for each container's home, and for root-owned homes of system units. Only root sets these."""
    found: dict[str, Account | None] = {}
    for each in in_container.find(about=about):
        found.setdefault(each.root, each.account)
    if not accounts.is_root():
        return found
    for status in Manager().installed(UNIT_PATTERN):
        folder = status.environment.get("HERMES_HOME", "")
        is_plain = os.path.realpath(folder) == folder.rstrip("/")
        if is_plain and status.user != "root" and not _owner(os.path.join(folder, homes.STORE)).uid:
            with suppress(StatedbError):
                found.setdefault(homes.split_profile(folder.rstrip("/"))[0], accounts.by_name(status.user))
    return found


def _user_of(folder: str, route: routes.Route, runs_as: dict[str, Account | None]) -> Account:
    root = homes.split_profile(route.end)[0]
    declared = runs_as.get(root)
    if declared and route.links and route.links[0].uid != declared.uid:
        # A user's link counts only if root's container reaches its home through that link too.
        installation = in_container.serving(root)
        sources = installation.container.mounts.values() if installation else ()
        if not set(route.links) <= {link for each in sources for link in routes.to(each).links}:
            declared = None
    return declared or _owner(os.path.join(folder, homes.STORE))


def _is_borrowed(route: routes.Route, account: Account) -> bool:
    with suppress(OSError):
        return bool(route.links) and os.stat(route.end).st_uid != account.uid
    return True


def _owner(path: str) -> Account:
    """Whoever laid a link on the way chose the folder, so the work gets no more rights than that user has. Otherwise,
    prefers the folder's owner to the file's: a store can be root's because someone once ran Hermes with sudo."""
    folder = os.path.dirname(path)
    if links := routes.to(folder).links:
        return accounts.by_uid(links[0].uid, os.lstat(links[0].path).st_gid)
    root = homes.split_profile(folder)[0]
    user_home = os.path.dirname(root) if os.path.basename(root) == ".hermes" else root
    for place in (folder, os.path.realpath(folder), root, path, user_home):
        with suppress(OSError):
            status = os.lstat(place)
            if status.st_uid:
                return accounts.by_uid(status.st_uid, status.st_gid)
    is_lost = not os.path.lexists(root) or (containers.is_on_a_volume(root) and not homes.is_home(root))
    return (places.keeper(root) if is_lost else None) or accounts.by_uid(0)


def _folders_in_use() -> Iterator[tuple[str, int]]:
    """Yields each Hermes folder in use, with the uid that named it. Only root can write a system unit's settings."""
    if os.environ.get("HERMES_HOME"):
        yield os.path.abspath(os.environ["HERMES_HOME"]), os.geteuid()
    for process in launches.on_host():
        # Anyone can start a setuid program, such as su, under Hermes' name and with any environment.
        if process.uid or not accounts.is_root() or os.path.basename(process.program()).startswith("python"):
            yield launches.folder_of(process, accounts.by_uid(process.uid).home), process.uid
    for manager in (Manager(), *(Manager(account) for account in accounts.everyone())):
        for status in manager.installed(UNIT_PATTERN):
            if folder := service_discovery.folder_of(status):
                # That folder is where the links and the process of the unit's user lead.
                yield folder, accounts.by_name(status.user).uid
                if not manager.account and os.path.isabs(status.environment.get("HERMES_HOME", "")):
                    yield os.path.normpath(status.environment["HERMES_HOME"]), 0
