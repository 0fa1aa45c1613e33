"""Settings, addresses and retention, which need no repository."""

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import quantities
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.offsite import send, upkeep
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.offsite import fetch, place, tags
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.offsite.tags import SentBy, SentCopy, StoreSpan
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import restic_errors
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host.restic import ResticSettings
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.deploy import settings as variables

from tests.support.offsite import Offsite

DAY = 86400
NOW = 1000 * DAY
MISTYPED = (
    *("https://me:s3cr3t@example.org", "rest:me:s3cr3t@example.org/", "rest://me:s3cr3t@example.org/"),
    *("rest:https:/me:s3cr3t@example.org/", "rest:https//me:s3cr3t@example.org/", "rest:htps://me:s3cr3t@example.org"),
    *(f"rest:https://me:a{each}s3cr3t@example.org/" for each in "/#? %^ä"),
    *("rest:https://me:s3cr3t.example.org/", "rest:https://example.org@me:s3cr3t/", "rest:https://me:s3cr3t"),
    *("rest:https://example.org/me:s3cr3t", "/rest:https://me:s3cr3t@example.org/", "REST:https://me:s3cr3t@a.org/"),
    *("s3:KEY:s3cr3t@example.org/bucket", "s3:https://KEY:s3cr3t@example.org/bucket", "b2:KEY:s3cr3t@bucket"),
    *("sftp:me:s3cr3t@example.org:/srv", "sftp://me:s3cr3t@example.org//srv", "rclone:https://me:s3cr3t@example.org"),
)


@pytest.mark.parametrize(
    ("repository", "below"),
    [
        ("/mnt/disk/", "/mnt/disk/a@b"),
        (" local:/mnt/disk\n", "/mnt/disk/a@b"),
        ("rest:https://me:pw@example.org:8000", "rest:https://me:pw@example.org:8000/a@b"),
        ("sftp:me@example.org:", "sftp:me@example.org:a@b"),
        ("s3:s3.example.org/bucket", "s3:s3.example.org/bucket/a@b"),
        ("b2:bucket", "b2:bucket:a@b"),
        ("gs:bucket:/", "gs:bucket:/a@b"),
        ("rclone:remote:folder", "rclone:remote:folder/a@b"),
    ],
)
def test_each_user_and_host_has_a_repository_below_the_one_that_is_named(repository, below):
    settings = ResticSettings.parse({"repository": repository, "password": "x"}).below(place.name_of("b", "a"))
    assert settings.repository == below and "pw" not in settings.shown


def test_names_that_differ_only_in_odd_characters_get_different_places():
    assert len({place.name_of(host, "agent") for host in ("a/b", "a:b", "a_b")}) == 3
    assert "/" not in place.name_of("../a", "agent")


@pytest.mark.parametrize(
    "given",
    [
        "s3cr3t",
        {"repository": "/a"},
        {"password": "s3cr3t"},
        {"repository": "/a", "password": 123},
        {"repository": "/a", "password": "x", "s3cr3t": "y"},
        *({"repository": each, "password": "x"} for each in MISTYPED),
        {"repository": "/a", "password": "x", "old_password": 123},
        {"repository": "/a", "password": "x", "env": {"RESTIC_PASSWORD": "s3cr3t"}},
        {"repository": "/a", "password": "x", "env": ["KEY=s3cr3t"]},
    ],
)
def test_a_wrong_setting_is_refused_without_its_values(given):
    with pytest.raises(StatedbError, match=r"^statedb_offsite .* Write it like") as refusal:
        ResticSettings.parse(given)
    assert "s3cr3t" not in str(refusal.value)


@pytest.mark.parametrize(
    ("repository", "shown"),
    [
        ("rest:https://me:s3cr3t@example.org/a", "rest:https://example.org/a"),
        ("rest:https://s3cr3t:me@[::1]:8000/", "rest:https://[::1]:8000/"),
        ("rest:https://s3cr3t@example.org/", "rest:https://example.org/"),
        ("rest:https://me@work:s3cr3t%2F@!@example.org/", "rest:https://example.org/"),
        ("rclone::s3,secret_access_key=s3cr3t,endpoint='a:1':bucket", "rclone::s3:bucket"),
        ("sftp://me@example.org:2222//srv", "sftp://me@example.org:2222//srv"),
    ],
)
def test_no_part_of_a_login_is_shown(repository, shown):
    settings = ResticSettings.parse({"repository": repository, "password": "x"})
    assert settings.shown == shown and "s3cr3t" not in settings.without_secrets(f"Fatal: no {repository} there")


@pytest.mark.parametrize(
    ("given", "errors", "quoted"),
    [
        ({"password": "x7"}, "Fatal: wrong password x7", "Fatal: wrong password ***"),
        ({"password": "o"}, "Fatal: wrong password", "Fatal: wr***ng passw***rd"),
        ({"password": "wrong"}, "Fatal: wrong password", "Fatal: *** password"),
        ({"repository": "rest:https://me:q%2F@example.org/"}, "wrong password q/ or q%2F", "wrong password *** or ***"),
        ({"password": "ab", "env": {"KEY": "abc", "ON": 1}}, "wrong password 1: abc", "wrong password 1: ***"),
        ({"env": {"KEY": "first\nsecond"}}, "wrong password first\nsecond", "wrong password ***"),
        ({"password": 'a"b'}, '{"message": "wrong password a\\"b"}', "wrong password ***"),
    ],
)
def test_a_secret_of_any_length_is_masked_only_in_what_restic_said(given, errors, quoted):
    settings = ResticSettings.parse({"repository": "/copies", "password": "s3cr3t", **given})
    failure = restic_errors.explain(settings, 1, errors, {})
    assert failure.code == "offsite_password"
    assert failure.cause == f"The repository {settings.shown} does not take the password. restic said: {quoted}."


def test_maintenance_is_not_due_for_another_repository(chats):
    first, second = (Offsite(chats.parent, each).store() for each in ("/first", "/second"))
    upkeep.note(first, "Some copies are too old.")
    assert (upkeep.why_due(first), upkeep.why_due(second)) == ("Some copies are too old.", None)


@pytest.mark.parametrize("typed", ["6m", "6M", "6 m", "1.5m", "1d6m", "6mo", "6 months"])
def test_a_retention_that_may_be_months_is_refused(typed):
    for name in ("offsite_keep", "increment_keep"):
        with pytest.raises(StatedbError, match=rf"statedb_{name} .* months or minutes. Write (186|46)d"):
            variables.parse({name: typed}, home="/a", user="me", host="one")


def test_a_retention_in_minutes_can_still_be_given():
    assert [quantities.retention(each, "") for each in ("6min", "1h 6 minutes", "180d")] == [360, 3960, 180 * DAY]


def test_a_repository_inside_the_home_is_refused():
    with pytest.raises(StatedbError, match="would be lost with it"):
        send.require_apart(ResticSettings.parse({"repository": "/srv/home/copies", "password": "x"}), "/srv/home")


def history(*copies):
    """Each is its age in days, its messages, and optionally the age of its rows and whether it is complete."""
    found = []
    for age, messages, *more in copies:
        at, (rows_age, is_complete) = NOW - age * DAY, more or (age, True)
        stores = {"state.db": StoreSpan(NOW - rows_age * DAY - 1, NOW - rows_age * DAY, 1, messages)}
        found.append(SentCopy(f"f{age}", tags.FILES, "~/.hermes", at - 1, "", {}, True))
        found.append(SentCopy(f"d{age}", tags.DATABASES, "~/.hermes", at, f"f{age}", stores, is_complete))
    return [each._replace(order=each.at) for each in found]


@pytest.mark.parametrize(
    ("copies", "going"),
    [
        pytest.param([(90, 10), (32, 20), (29, 30), (1, 40)], [90, 32], id="by age"),
        pytest.param([(500, 10), (400, 20)], [500], id="the host is long gone"),
        pytest.param([(95, 5), (90, 50), (80, 0), (40, 9), (0, 50)], [95, 80, 40], id="from before a wipe"),
        pytest.param([(99, 9), (60, 9), (40, 9, 60, True), (0, 9, 60, True)], [99], id="damaged for two months"),
        pytest.param([(99, 9), (60, 9), (40, 9, 40, False), (0, 9, 0, False)], [99], id="incomplete since"),
        pytest.param([(99, 9, 99, False), (0, 9, 0, False)], [], id="never complete"),
        pytest.param([(99, 9), (60, 9), (-400, 9)], [99], id="a clock in the future"),
    ],
)
def test_which_copies_go(copies, going):
    expired = upkeep.expired(history(*copies), 30 * DAY, NOW)
    assert [each.id for each in expired] == [f"{kind}{age}" for age in going for kind in "fd"]


@pytest.mark.parametrize(
    ("ages", "going"),
    [
        pytest.param(range(33, -1, -1), [33, 32, 31], id="every day"),
        pytest.param([*range(33, 0, -3), 0], [33], id="off for two days in three"),
        pytest.param([*range(410, 399, -1), 0], [], id="the clock has jumped"),
        pytest.param([*range(125, 99, -1), *range(7, -1, -1)], [125, 124], id="a week after a long pause"),
    ],
)
def test_a_host_counts_only_the_time_in_which_it_was_sending(ages, going):
    expired = upkeep.expired(history(*((age, 9) for age in ages)), 30 * DAY, NOW, trusts_the_clock=False)
    assert [each.id for each in expired] == [f"{kind}{age}" for age in going for kind in "fd"]


def test_the_copies_of_one_home_never_expire_those_of_another_of_its_name():
    def sent_by(source, *ages):
        return [each._replace(source=source) for each in history(*((age, 9) for age in ages))]

    lost, other = sent_by(SentBy("a"), 200, 100, 90), sent_by(SentBy("b"), 50, 0)
    rebuilt = sent_by(SentBy("c", {"a": NOW - 90 * DAY}), 1)

    def going(*copies):
        return [each.id for each in upkeep.expired(copies, 30 * DAY, NOW) if each.kind == tags.DATABASES]

    assert going(*lost, *other) == ["d200", "d50"]
    assert going(*lost, *other, *rebuilt) == ["d200", "d100", "d90", "d50"]


def test_a_copy_whose_files_are_missing_is_not_offered():
    copies = place.usable(history((2, 10), (1, 20))[:2] + history((1, 20))[1:], "~/.hermes")
    assert fetch.offer(copies, "state.db", fetch.FOREVER).copy.id == "d2"
