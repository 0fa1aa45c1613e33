"""A setting is written in three places: the role's spec, the role's task, and the record that the engine uses."""

import runpy

import pytest

from testbed.hermes import REPO

WRITER = runpy.run_path(str(REPO / "docs" / "from_specs.py"))


def test_the_defaults_and_the_modules_documentation_are_what_the_specs_say():
    assert [path for path, text in WRITER["files"]().items() if path.read_text() != text] == [], "run ./dev docs"


@pytest.mark.parametrize("role", WRITER["MODULE_OPTIONS"])
def test_the_role_passes_on_each_setting_and_has_the_engines_default(role):
    tasks = "".join(path.read_text() for path in (REPO / "roles" / role / "tasks").iterdir())
    variables = {**WRITER["_variables"]("common"), **WRITER["_variables"](role)}
    for name, option in WRITER["MODULE_OPTIONS"][role].items():
        assert any(line.strip().startswith(f"{name}:") and f"statedb_{name}" in line for line in tasks.splitlines())
        assert variables[f"statedb_{name}"].get("default", []) == option["default"], name
