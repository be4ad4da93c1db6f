import ast
import subprocess
import sys
from pathlib import Path

import pytest

import robodyn

LAYERS = [
    {"errors"},
    {"storage"},
    {"logs", "bayes", "rigid", "compiled"},
    {"evaluation"},
    {"models", "sim"},
    {"forward"},
    {"deploy"},
    {"checks"},
    {"control", "motion"},
    {"adapters", "report"},
    {"cli"},
]
PACKAGE = Path(robodyn.__file__).parent


def test_imports_go_one_way():
    level = {name: number for number, names in enumerate(LAYERS) for name in names}
    upward = []
    for path in set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("__*__.py")):
        own = path.relative_to(PACKAGE).with_suffix("").parts[0]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("robodyn."):
                other = node.module.split(".")[1]
                if other != own and level[other] >= level[own]:
                    upward.append((path.name, node.module))
    assert upward == []


@pytest.mark.parametrize(
    ("code", "absent"),
    [("import robodyn.cli.main", "numpy"), ("from robodyn import Log, read_log", "torch")],
)
def test_light_uses_do_not_load_heavy_libraries(code, absent):
    subprocess.run(
        [sys.executable, "-c", f"{code}; import sys; assert {absent!r} not in sys.modules"], check=True
    )


def test_every_export_loads():
    assert [getattr(robodyn, name).__name__ for name in robodyn.__all__] == robodyn.__all__
    assert robodyn.__getattr__("control").MPPI.__name__ == "MPPI"
    assert not hasattr(robodyn, "absent")
