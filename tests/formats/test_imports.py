import ast
import graphlib
from pathlib import Path

from ckptcheck import formats
from ckptcheck.formats import datasets, vocabularies
from ckptcheck.formats.checkpoints import file_readers, folders

ROOT = Path(formats.__file__).parents[2]
# Readers that are imported by name, when a file needs them.
TABLES = {
    file_readers: file_readers.READERS,
    folders: folders.LAYOUTS,
    datasets: [*datasets.READERS, "tensors", "jsonl", "headerless"],
    vocabularies: vocabularies.READERS,
}


def test_no_import_cycle_hides_in_a_function_or_a_table_of_readers():
    files = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
        for file in Path(formats.__file__).parent.rglob("*.py")
    }
    imports = graphlib.TopologicalSorter()
    for name, file in files.items():
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            for alias in node.names if isinstance(node, ast.ImportFrom) else ():
                submodule = f"{node.module}.{alias.name}"
                imports.add(name, submodule if submodule in files else node.module)
    for module, readers in TABLES.items():
        imports.add(module.__name__, *(f"{module.__package__}.{reader}" for reader in readers))
    assert set(imports.static_order()) >= {name for name in files if name.count(".") > 2}
