"""The options of the modules that plan or do an operation."""

from __future__ import annotations

from .. import setting
from ..errors import StatedbError
from ..next_step import name_of
from ..recovery.operations.request import CHOICES, RECOVER
from ..recovery.settings import Settings
from .options import Options, Parameters, controls

# Options that planning and running an operation both need.
OPTIONS: Options = {
    "operation": {"type": "str", "choices": CHOICES, "default": RECOVER},
    **{name: {"type": "str"} for name in ("restore_from", "upload")},
    "end_foreign_holders": {"type": "bool", "default": False},
    **{name: setting.options_of(Settings)[name] for name in ("sessions", "files", "import_unsaved", "archive_after")},
}


def settings(parameters: Parameters) -> Settings:
    # Left empty, as by a shell variable that is not set, either would mean the whole store.
    for name in ("sessions", "files"):
        if parameters.get(name) and not setting.names(parameters[name]):
            raise StatedbError(f"{name_of(name)} is empty. Give it a name, or leave it out.", code="bad_usage")
    as_given = ("operation", "restore_from", "uploaded", "host_name", "end_foreign_holders", "damage", "run")
    return Settings(
        erase_unknown=bool(parameters.get("erase_unknown")),
        controls=controls(parameters),
        upload_label=parameters.get("upload") and f"{parameters['upload']} from the workstation",
        named_home=parameters.get("hermes_home"),
        **{name: parameters[name] for name in as_given if parameters.get(name) is not None},
        **setting.values_for(Settings, parameters),
    )
