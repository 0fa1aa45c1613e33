#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: statedb_recover
short_description: Salvage a damaged store into a new file
version_added: 0.1.0
description:
  - Reads the sources page by page, merges them, rebuilds indexes and search, and verifies the result.
  - It never changes a source, never overwrites a file and never installs its output.
    To put a host back in service, use the C(recover) playbook.
  - The report is written to O(output) with C(.recovery.json) added.
  - Nothing changes if the output is already what an earlier run made from these same sources.
  - Check mode runs the same merge in a scratch folder, and returns its report.
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
  - hermes_ops.statedb.statedb.hermes
options:
  sources:
    description:
      - The newest file first, then any older copies. Each is a database, a gzip of one, or a zip that holds one
        (C(backup.zip!profiles/work/state.db) names a member).
      - The first is the authority, and the others fill its holes. One that diverged from it is united with it.
    type: list
    elements: str
    required: true
  output:
    description:
      - The new store, in a folder that the Hermes user can write. Required unless O(inspect_only=true).
    type: str
  allow_partial:
    description:
      - Write the output even if rows are lost or may be. Otherwise that fails the task, with the report.
    type: bool
    default: false
  inspect_only:
    description:
      - Compare the sources and predict the result, without writing anything.
    type: bool
    default: false
  find_copies:
    description:
      - Also fill holes from the older copies in the first source's Hermes home.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Merge a damaged store with an older copy
  hermes_ops.statedb.statedb_recover:
    sources:
      - ~/.hermes/state.db
      - ~/.statedb/hermes/default/state-db-snapshots/state.db-20260301.gz
    output: ~/recovered.db
"""

RETURN = r"""
output:
  description: The file that was written; null if none was.
  returned: when the sources could be read
  type: str
verified:
  description: Whether the result passed every check. False for a prediction, which runs none.
  returned: when the sources could be read
  type: bool
complete:
  description: Whether nothing is known or suspected to be lost.
  returned: when the sources could be read
  type: bool
report:
  description: The account of every source and table, as docs/reference/formats.md describes it.
  returned: when the sources could be read
  type: dict
summary:
  description: The report in a few lines.
  returned: when the sources could be read
  type: list
  elements: str
"""


import os

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.hermes_ops.statedb.plugins.module_utils import dates, setting
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import options, why
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage.formats import Report
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage.report import report as reports
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage.report import summary
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage.request import SalvageRequest


def recover(parameters: options.Parameters, *, check_mode: bool) -> options.Outgoing:
    sources, wanted = setting.names(parameters["sources"]), options.wanted(parameters)
    request = SalvageRequest(sources, parameters["output"], wanted, find_copies=parameters["find_copies"])
    earlier = None if parameters["inspect_only"] else request.already_done()
    if earlier:
        made, told = dates.text_of(os.path.getmtime(str(earlier["output"]))), _lines(earlier)
        return {**result(earlier), "summary": [f"{made}  {line}" for line in told]}
    why.explain(request)
    if parameters["inspect_only"]:
        return result(request.inspect())
    report = request.predict() if check_mode else request.recover(allow_partial=parameters["allow_partial"])
    if not report["problems"] and (report["complete"] or parameters["allow_partial"]):
        return {**result(report), "changed": True}
    # The report of a refusal is written too.
    refusal = {"msg": summary.headline(report, "allow_partial"), "code": reports.refusal_code(report)}
    return {**result(report), "changed": True, "failed": True, **refusal}


def result(report: Report) -> options.Outgoing:
    return {
        "output": report["output"],
        "verified": report["verified"],
        "complete": report["complete"],
        "report": report,
        "summary": _lines(report),
    }


def _lines(report: Report) -> list[str]:
    return summary.describe(report) + report.get("why", [])


def main() -> None:
    switch = {"type": "bool", "default": False}
    module = AnsibleModule(
        {
            "sources": {"type": "list", "elements": "str", "required": True},
            "output": {"type": "str"},
            **dict.fromkeys(("allow_partial", "inspect_only", "find_copies"), switch),
            **options.HERMES,
        },
        supports_check_mode=True,
    )
    options.answer(module, lambda parameters: recover(parameters, check_mode=module.check_mode))


if __name__ == "__main__":
    main()
