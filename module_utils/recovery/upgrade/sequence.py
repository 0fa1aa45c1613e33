"""From the stop to the end: the way forward, and the way back. Each step can be taken again after a kill."""

from __future__ import annotations

from contextlib import suppress

from ...backups.snapshots import take
from ...errors import StatedbError, explain
from ...hermes import own_files, places
from ...hermes.services import Services, is_in_use
from ...hermes.store import Store
from ...host import accounts
from ...next_step import name_of, step, worded
from .. import captures
from ..cutover import verification
from ..journal import CAPTURE, COMMAND, DOWNGRADE, GO_BACK, MIGRATE, PUT_BACK, START, STOP, VERIFY
from ..outcome import FAILED, RECOVERED, ROLLED_BACK
from . import commands, comparing, home, install, pins, proof, putting_back, telling
from .home import UpgradeIncident
from .install import Install
from .outage import Outage
from .settings import UpgradeSettings


class UpgradeRun:
    def __init__(self, incident: UpgradeIncident, settings: UpgradeSettings) -> None:
        self._incident, self._settings, self._facts = incident, settings, incident.facts
        self._outage = Outage(incident, settings.recovery)
        self._step = STOP
        self._is_in_a_container = self._has_spared_the_downgrade = False

    def carry_out(self, each_running: list[Services] | None) -> None:
        """`each_running` is None for a run that goes on after a kill."""
        incident, facts = self._incident, self._facts
        if each_running and "services" not in incident.lead.data:
            self._outage.note_what_runs(each_running)
        self._is_in_a_container = install.is_in_a_container(incident.root, self._outage.wanted())
        # Between two runs, a reboot or the operator may have started Hermes.
        self._outage.may_have_served = not each_running or incident.origin is not incident.lead
        if each_running and not self._stop(each_running):
            return
        if incident.lead.kind.goes_back or facts.get("failure"):
            self._go_back()
            return
        try:
            stores = self._go_forward(is_resumed=not each_running)
        except Exception as error:
            self._note_the_failure(explain(error))
            self._go_back()
        else:
            self._succeed(stores)

    def _stop(self, each_running: list[Services]) -> bool:
        """If this fails, nothing has changed yet, and Hermes is started again."""
        incident = self._incident
        try:
            self._outage.stop(each_running)
            if any(each.data.get("unsaved_views") for each in incident.journals):
                cause = "Files were deleted under Hermes just before the stop."
                raise StatedbError(cause, step("Run {recover} first."), code="recover_first")
            if incident.origin is incident.lead:
                self._complete_the_pin()
        except Exception as error:
            self._note_the_failure(explain(error))
            self._end(FAILED, telling.not_begun(self._facts, self._start_as_it_is()))
            return False
        return True

    def _complete_the_pin(self) -> None:
        """Hermes has gone on writing since the snapshots were taken."""
        incident = self._incident
        for each in incident.of_databases:
            captures.keep(each.store, each.place(CAPTURE), each.kind.name)
        pins.pin_files(incident.profiles, self._facts["pin"])

    def _go_forward(self, *, is_resumed: bool) -> list[Store]:
        incident, facts, outage = self._incident, self._facts, self._outage
        has_run = any(each["status"] == 0 for each in facts["commands"])
        if is_resumed:
            self._step = MIGRATE if has_run else COMMAND
            outage.stop_after_a_command(incident.lead.began(COMMAND))
        if not has_run:
            facts["command_sha256"] = self._settings.checksum
            self._begin(COMMAND)
            self._command(commands.UPGRADE, self._settings.upgrade_command)
            outage.stop_after_a_command(incident.lead.began(COMMAND))
        self._begin(MIGRATE)
        if not self._is_unseen_while_stopped():
            stores = self._stores(self._require_the_new_hermes())
            for each in (each for each in stores if each.has_sessions):
                proof.migrate(each, self._settings.upgrade_timeout)
            proof.lacks_nothing(incident, stores, is_live=False)
        self._note_changed_files()
        self._step = START
        self._start()
        self._begin(VERIFY)
        stores = self._verify_serving(self._require_the_new_hermes())
        for each in stores:
            proof.is_sound(each)
        kept, is_migrated = proof.lacks_nothing(incident, stores, is_live=True)
        incident.note(messages=kept, is_unchanged=facts["after"] == facts["before"] and not is_migrated)
        return stores

    def _succeed(self, stores: list[Store]) -> None:
        if not self._facts["is_unchanged"]:
            # The rows that a migration has rewritten would look like damage beside the last point.
            for each in stores:
                with suppress(StatedbError, OSError):
                    take.after_an_operation(each, starts_over=False, has_other_rows=False)
        self._end(RECOVERED, telling.upgraded(self._facts, self._outage.wanted()))

    def _go_back(self, *, insists: bool = False) -> None:
        incident, facts = self._incident, self._facts
        try:
            old = self._bring_the_old_hermes_back(insists=insists)
            self._note_changed_files()
            self._begin(PUT_BACK)
            notes = []
            for main in map(old.on, incident.profiles):
                places.make_home(main.folder, main.account)
                notes += putting_back.own_files_of(incident, main, self._settings.recovery)
            incident.note(notes=[*facts["notes"], *(each for each in notes if each not in facts["notes"])])
            putting_back.databases(incident, self._stores(old), self._outage.downtime, self._settings.recovery)
            incident.note(is_put_back=True)
            is_unseen = self._is_unseen_while_stopped()
            self._start()
            if is_unseen:
                old = self._require_the_old_hermes(self._installed())
            stores = self._verify_serving(old)
            if facts["has_failed"]:
                incident.note(messages=proof.lacks_nothing(incident, stores, is_live=True)[0])
        except Exception as error:
            cause = explain(error)
            if self._has_spared_the_downgrade and cause.code not in ("upgrade_lost_data", "no_space"):
                self._has_spared_the_downgrade = False
                self._go_back(insists=True)  # Hermes' own code is as it was, but what it needs may not be
            else:
                self._give_up(cause)
        else:
            ending = RECOVERED if incident.lead.kind.goes_back else ROLLED_BACK
            self._end(ending, telling.taken_back(facts, self._outage.wanted()))

    def _bring_the_old_hermes_back(self, *, insists: bool) -> Install:
        incident, facts, command = self._incident, self._facts, self._settings.downgrade_command
        self._begin(GO_BACK)
        if not command and facts.get("failed_at") in (START, VERIFY) and facts["code"] != "upgrade_lost_data":
            self._require_no_downgrade(self._installed())  # a Hermes that loses nothing is left to serve
        self._outage.stop_after_a_command(incident.lead.began(DOWNGRADE) or incident.lead.began(COMMAND))
        has_run = any(each["name"] == commands.DOWNGRADE and each["status"] == 0 for each in facts["commands"])
        found = self._installed()
        if not command:
            return self._require_no_downgrade(found)
        is_old = bool(found and found.release == facts["before"])
        if found and not is_old and not incident.lead.began(DOWNGRADE):
            incident.note(after=found.release)
        # On a host that an earlier run has upgraded, the command may go back further than this run has come.
        self._has_spared_the_downgrade = is_old and facts["follows_another"] and not (has_run or insists)
        if not (has_run or self._has_spared_the_downgrade):
            self._begin(DOWNGRADE)
            failure = None
            try:
                self._command(commands.DOWNGRADE, command)
            except StatedbError as error:
                failure = error
            self._outage.stop_after_a_command(incident.lead.began(DOWNGRADE))
            found = self._installed()
            if failure and not (found and found.release == facts["before"]):
                raise failure
        if self._is_unseen_while_stopped():
            return Install(facts["python"], facts["before"])
        return self._require_the_old_hermes(found)

    def _require_no_downgrade(self, found: Install | None) -> Install:
        if not found or found.release != self._facts["before"]:
            raise StatedbError(f"{name_of('downgrade_command')} is not set.", code="no_downgrade_command")
        return found

    def _require_the_old_hermes(self, found: Install | None) -> Install:
        """It would migrate the stores again, or not know them."""
        before, after = self._facts["before"], self._facts.get("after")
        if not found or found.release["version"] != before["version"] or found.release == after != before:
            cause = f"{name_of('downgrade_command')} has not installed the Hermes {before['version']} from before."
            raise StatedbError(cause, code="wrong_release")
        return found

    def _require_the_new_hermes(self) -> Install:
        found = self._installed()
        if not found:
            raise StatedbError(
                f"After {name_of('upgrade_command')}, no Hermes can be found.",
                step("If it has another interpreter now, name that in {hermes_python}."),
                code="no_interpreter",
            )
        self._incident.note(after=found.release)
        return found

    def _give_up(self, error: StatedbError) -> None:
        """A Hermes that was well before this run, and that it has not changed, is started again."""
        facts, found = self._facts, self._installed()
        facts["installed"] = found.release if found else None
        is_as_it_was = not facts["has_failed"] and facts["installed"] == facts.get("after")
        if is_as_it_was and not self._incident.lead.began(PUT_BACK):
            self._start_as_it_is()
        elif error.code == "wrong_release":
            with suppress(StatedbError, OSError):
                self._outage.stop()
        with suppress(StatedbError, OSError):
            self._note_changed_files()
        runs = any(is_in_use(each.store) for each in self._incident.journals)
        facts["is_left_stopped"] = not runs
        message, steps = telling.stranded(self._incident, error, self._outage.wanted(), runs=runs)
        if error.code != "no_downgrade_command" or not facts.get("code"):
            facts["code"] = error.code
        self._incident.lead.data["next_steps"] = worded(steps)
        self._end(FAILED, message)

    def _end(self, outcome: str, message: str) -> None:
        incident, facts = self._incident, self._facts
        origin, has_begun = incident.origin, incident.lead.needs_its_own_run
        if has_begun:
            self._note_what_stands(outcome)
        # These copies go last: until the end is written, a later run would need them.
        is_spent = outcome != FAILED if has_begun else origin is incident.lead
        spent = incident.of_run(origin.data["run"]) if is_spent else []
        incident.end(outcome=outcome, message=message, code=None if outcome == RECOVERED else facts["code"])
        for each in (each for each in spent if each.kind.changes_hermes):
            each.discard(CAPTURE)
        pins.keep_only(incident.profiles, home.needed_pins(incident.root))

    def _note_what_stands(self, outcome: str) -> None:
        """Going back undoes the last upgrade that changed something, and was not undone."""
        incident, facts = self._incident, self._facts
        is_forward = outcome == RECOVERED and not incident.lead.kind.goes_back
        facts["stands"] = outcome == FAILED or (is_forward and not facts["is_unchanged"])
        facts["has_failed"] = facts["has_failed"] and not is_forward
        for earlier in (each for each in home.leads(incident.root) if each.id != incident.lead.id):
            known = earlier.data["upgrade"]
            if known.get("stands") and (known["origin"] == facts["origin"] or (is_forward and facts["stands"])):
                known["stands"] = False
                earlier.record()

    def _begin(self, step: str) -> None:
        self._step = step
        self._incident.step(step)

    def _note_the_failure(self, error: StatedbError) -> None:
        self._facts["has_failed"] |= self._step != STOP
        with suppress(OSError):
            self._incident.note(failure=str(error), code=error.code, failed_at=self._step)

    def _note_changed_files(self) -> None:
        """Once Hermes has been started, a change may be its users' work."""
        if "changed_files" in self._facts:
            return
        changed = {}
        for main in self._incident.profiles:
            with pins.files_at(main, self._facts["pin"]) as pinned:
                found = comparing.changed_files(main, pinned) if pinned else {}
            if self._outage.may_have_served:
                # No file has an empty checksum, so these count as written since.
                found.update({name: "" for name in found if found[name] and own_files.is_written_in_service(name)})
            changed[main.folder] = found
        self._incident.note(changed_files=changed)

    def _command(self, name: str, command: str) -> None:
        """Hermes' user has no say over the container engine."""
        account = accounts.current() if self._is_in_a_container else self._incident.root.account
        programs = None if self._is_in_a_container else install.programs(self._facts["python"])
        commands.run(self._incident, name, command, self._settings.upgrade_timeout, account, programs)

    def _installed(self) -> Install | None:
        return install.after_a_command(self._incident.root, self._facts["python"], self._outage.wanted())

    def _is_unseen_while_stopped(self) -> bool:
        return self._is_in_a_container and install.is_made_at_the_start(self._incident.root, self._outage.wanted())

    def _stores(self, hermes: Install) -> list[Store]:
        mains = {each.folder: hermes.on(each) for each in self._incident.profiles}
        return [mains[each.store.folder].database(each.store.name) for each in self._incident.of_databases]

    def _start(self) -> None:
        if problem := self._outage.start():
            raise StatedbError(f"Hermes did not start: {problem}", code="start_failed")
        if self._is_unseen_while_stopped():
            # The container is there once its gateway is.
            verification.verify_running(self._outage.wanted(), self._settings.recovery, None)

    def _start_as_it_is(self) -> str | None:
        """Returns why Hermes does not run, if it should."""
        problem = self._outage.start()
        trouble = verification.verify_running(self._outage.wanted(), self._settings.recovery, problem)
        return trouble.message if trouble else None

    def _verify_serving(self, hermes: Install) -> list[Store]:
        stores = self._stores(hermes)
        each_running = [self._outage.wanted(each) for each in stores if each.has_sessions]
        for running in each_running:
            # The start command is for the profiles that were in use.
            if running.store.folder not in self._facts["in_use"]:
                running.command_homes = []
        proof.serves(each_running, self._settings.recovery)
        return stores
