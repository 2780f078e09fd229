"""What docs/architecture.md says of the package, beyond the order of its layers."""

import ast
import importlib
import pkgutil
from collections import Counter
from graphlib import TopologicalSorter

import grimp
import pytest

import ckptcheck
from ckptcheck.frameworks import FRAMEWORKS
from ckptcheck.records.facts import Circumstance, Fact
from ckptcheck.records.findings import RULES
from ckptcheck.rules.base import in_view_of, to_finding
from tests.support import ROOT

PACKAGE = ROOT / "ckptcheck"
TREES = {path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}


def files_with(is_wanted):
    return {name for name, tree in TREES.items() if any(map(is_wanted, ast.walk(tree)))}


def outside(names, *folders):
    return {name for name in names if not name.startswith(folders)}


def subclasses(base):
    for kind in base.__subclasses__():
        yield kind
        yield from subclasses(kind)


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("ckptcheck", exclude_type_checking_imports=True, cache_dir=None)


def test_only_rules_make_findings():
    makers = files_with(lambda n: isinstance(n, ast.Call) and getattr(n.func, "id", "") == "Finding")
    assert makers == {"rules/base.py"}


def test_only_rules_and_reports_read_findings_and_gaps():
    read = ("findings", "errors", "warnings", "gaps")
    readers = files_with(
        lambda n: isinstance(n, ast.Attribute) and n.attr in read and getattr(n.value, "id", "") == "report"
    )
    readers |= files_with(lambda n: isinstance(n, ast.Name) and n.id == "Finding")
    readers |= files_with(lambda n: isinstance(n, ast.Attribute) and n.attr in ("findings", "warnings"))
    assert outside(readers, "rules/", "reports/") == set()


def test_comparing_and_wording_read_no_files(graph):
    for package in ("compare", "rules"):
        imported = graph.find_modules_directly_imported_by
        modules = graph.find_descendants(f"ckptcheck.{package}")
        assert not {
            other for one in modules for other in imported(one) if other.startswith("ckptcheck.files")
        }


def test_every_fact_and_circumstance_has_its_words():
    for module in pkgutil.walk_packages(ckptcheck.__path__, "ckptcheck."):
        if module.name.startswith(
            ("ckptcheck.rules", "ckptcheck.compare", "ckptcheck.records.facts", "ckptcheck.jobs")
        ):
            importlib.import_module(module.name)
    for base, words in ((Fact, to_finding), (Circumstance, in_view_of)):
        for kind in (kind for kind in subclasses(base) if not kind.__subclasses__()):
            assert kind in words.registry, kind
            topic = kind.topic if isinstance(kind.topic, str) else kind.rule.replace("-", "_")
            assert words.registry[kind].__module__ == f"ckptcheck.rules.{topic}", kind


def test_every_rule_has_a_file_beside_its_explanation():
    assert {f"rules/{rule.replace('-', '_')}.py" for rule in RULES} <= TREES.keys()


def test_no_two_classes_share_a_name():
    nodes = (node for tree in TREES.values() for node in ast.walk(tree))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, times in names.items() if times > 1] == []


def test_no_private_name_is_imported_from_another_module():
    def takes_private_name(node):
        if not isinstance(node, ast.ImportFrom) or not (node.level or node.module.startswith("ckptcheck")):
            return False
        return any(alias.name.startswith("_") and not alias.name.endswith("__") for alias in node.names)

    assert files_with(takes_private_name) == set()


def test_no_import_cycle_hides_in_a_function(graph):
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    TopologicalSorter(imports).prepare()


def test_frameworks_are_reached_through_the_registry(graph):
    assert {
        path.name for path in (PACKAGE / "frameworks").iterdir() if (path / "__init__.py").exists()
    } == set(FRAMEWORKS)
    own = {one for name in FRAMEWORKS for one in graph.find_descendants(f"ckptcheck.frameworks.{name}")}
    users = {user for one in own for user in graph.find_modules_that_directly_import(one)}
    about_adapters = {f"ckptcheck.commands.{name}" for name in ("adapters", "added_tokens", "launch.model")}
    assert outside(users, "ckptcheck.frameworks.") == about_adapters
