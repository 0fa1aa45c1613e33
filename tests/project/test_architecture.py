"""The engine's imports point down one list, and reach nothing but the standard library."""

import ast
import sys

import pytest

from testbed.hermes import REPO

ENGINE = REPO / "module_utils"
LAYERS = (
    "cli",
    "rollout",
    "overview",
    "watch",
    "alerts",
    "incident",
    "remedies",
    "snapshots",
    "salvage",
    "health",
    "rebuild",
    "hermes",
    "host",
    "sqlitefile",
    "progress",
    "dates",
    "quantities",
    "errors",
)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports(layer):
    paths = [*ENGINE.glob(f"{layer}/*.py"), *ENGINE.glob(f"{layer}.py")]
    assert paths
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))):
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                names = [node.module] if getattr(node, "module", None) else [alias.name for alias in node.names]
                allowed = {0: sys.stdlib_module_names, 2: LAYERS[LAYERS.index(layer) + 1 :]}.get(
                    getattr(node, "level", 0)
                )
                assert allowed is None or all(name.partition(".")[0] in allowed for name in names), (
                    f"{path}:{node.lineno}"
                )


def test_every_part_of_the_engine_has_a_layer():
    assert {path.stem for path in ENGINE.iterdir() if not path.name.startswith("_")} == set(LAYERS)
