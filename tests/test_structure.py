"""What import-linter's layers leave open: cycles within a layer, names, long functions and private interfaces."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import fastfit

PACKAGE = Path(fastfit.__file__).parent
TREES = {path.relative_to(PACKAGE): ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")}
MOST_BRANCHES = 15


def test_there_is_no_import_cycle():
    """Imports inside functions, and those for typing, count too."""
    graph = grimp.build_graph("fastfit", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules


def test_no_two_modules_share_a_name():
    names = Counter(path.parent.name if path.stem == "__init__" else path.stem for path in TREES)
    assert [name for name, count in names.items() if count > 1] == []


def branches(node):
    if isinstance(node, ast.BoolOp):
        return len(node.values) - 1
    if isinstance(node, ast.comprehension):
        return 1 + len(node.ifs)
    return int(isinstance(node, ast.If | ast.IfExp | ast.For | ast.While | ast.ExceptHandler))


def test_functions_have_few_branches():
    functions = [
        (path, node) for path, tree in TREES.items() for node in ast.walk(tree) if type(node) is ast.FunctionDef
    ]
    long = [f"{path}: {node.name}" for path, node in functions if sum(map(branches, ast.walk(node))) > MOST_BRANCHES]
    assert long == []


def test_only_the_compiler_imports_numba_and_llvmlite():
    graph = grimp.build_graph("fastfit", include_external_packages=True, cache_dir=None)
    users = graph.find_modules_that_directly_import("numba") | graph.find_modules_that_directly_import("llvmlite")
    assert {module.split(".")[1] for module in users} == {"compiler"}
