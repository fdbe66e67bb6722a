import ast
from collections import Counter
from pathlib import Path

import foldreg

PACKAGE = Path(foldreg.__file__).parent
TREES = {path.relative_to(PACKAGE): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}
LAYERS = [
    "cloud errors",
    "io geometry executors",
    "descriptors model scan",
    "pose",
    "methods deviation",
    "registration description comparison finding",
    "multiview fusion",
    "training visual",
    "benchmarks",
    "cli __init__ __main__",
]
HEIGHTS = {name: height for height, names in enumerate(LAYERS) for name in names.split()}


def test_no_two_classes_share_a_name():
    names = Counter(node.name for tree in TREES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_imports_point_down_the_layers():
    upward = [
        (str(path), node.module)
        for path, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("foldreg.")
        if HEIGHTS[node.module.split(".")[1]] > HEIGHTS[path.parts[0].removesuffix(".py")]
    ]
    assert upward == []


def test_compiled_code_calls_no_kernel():
    faults = []
    for path, tree in TREES.items():
        known = dict(compiled_in(tree))
        for node in tree.body:
            if isinstance(node, ast.ImportFrom) and node.module.startswith("foldreg."):
                file = Path(*node.module.split(".")[1:]).with_suffix(".py")
                theirs = compiled_in(TREES[file]) if file in TREES else {}
                known |= {alias.name: theirs[alias.name] for alias in node.names if alias.name in theirs}
        for node in (node for node in tree.body if getattr(node, "name", "") in known):
            called = {getattr(call.func, "id", "") for call in ast.walk(node) if isinstance(call, ast.Call)}
            faults += [(str(path), name) for name in called if known.get(name) == "kernel"]
    assert faults == []


def compiled_in(tree):
    return {
        node.name: mark.id
        for node in tree.body
        for mark in getattr(node, "decorator_list", ())
        if getattr(mark, "id", "") in ("kernel", "subroutine", "inlined")
    }
