"""Once a day, lets a profile's spent incidents expire, and tells of the old ones that must stay."""

from __future__ import annotations

import time

from ..alerts.message import WARNING
from ..errors import StatedbError, explain
from ..process import deadline
from ..recovery import locking
from ..recovery.journal import Journal
from .config import DAY
from .problems import Sign
from .profiles import Profile


def run(profile: Profile) -> list[str]:
    """Returns a remark if it failed. It is then tried again with the next check."""
    store, last_run, now = profile.store, profile.recall()[0].get("incidents_seen"), time.time()
    if last_run and last_run[0] // DAY == now // DAY:
        return []
    try:
        journals = Journal.of_profile(store)
        if journals and locking.owner(store):
            return []
        if journals:
            from ..recovery import retention  # too slow to import every minute

            with deadline.within(profile.config.schedule.job_deadline), locking.as_job(store):
                untold = retention.expire(store, last_run)
                if untold:
                    evidence = [sentence for _, sentence in untold]
                    what = "conversations" if any(each.store.has_sessions for each, _ in untold) else "private data"
                    profile.send_notice(Sign(WARNING, f"an old incident still holds {what}", evidence))
                for journal, _ in untold:
                    journal.record(told=True)
    except locking.OperatorAtWork:
        return []
    except (StatedbError, OSError, deadline.Overdue) as error:
        cause = "It took too long." if isinstance(error, deadline.Overdue) else explain(error)
        return [f"The old incidents of profile {profile.name} could not be removed. {cause}"]
    with profile.edit() as (notes, _):
        notes["incidents_seen"] = now, max((each.sequence for each in journals), default=0)
    return []
