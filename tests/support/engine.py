"""The engine's source, for the tests that read it."""

import ast
from functools import cache

from testbed.hermes import REPO

ENGINE = REPO / "module_utils"
FILES = {".".join(path.relative_to(ENGINE).with_suffix("").parts): path for path in ENGINE.rglob("*.py")}
del FILES["__init__"]


@cache
def nodes_of(name):
    return list(ast.walk(ast.parse(FILES[name].read_text(), feature_version=(3, 9))))


@cache
def imports_of(name):
    """Those of the engine's files, and those of other packages."""
    ours, others = set(), set()
    for node in nodes_of(name):
        if isinstance(node, ast.ImportFrom) and node.level:
            assert node.level <= len(name.split(".")), f"{name} imports from outside the engine"
            base = [*name.split(".")[: -node.level], *filter(None, [node.module])]
            named = (".".join([*base, alias.name]) for alias in node.names)
            ours.update(each if each in FILES or f"{each}.__init__" in FILES else ".".join(base) for each in named)
        elif isinstance(node, ast.ImportFrom):
            others.add(node.module)
        elif isinstance(node, ast.Import):
            others.update(alias.name for alias in node.names)
    return ours, {each.partition(".")[0] for each in others}


def reached_from(name):
    reached = {name}
    while more := {each for known in reached & FILES.keys() for each in imports_of(known)[0]} - reached:
        reached |= more
    return reached & FILES.keys()
