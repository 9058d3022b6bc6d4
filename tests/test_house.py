"""The import order, and docs that stay true."""

import ast
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from polar_async.precedence import load_config
from tests import option_reference
from tests.support import cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A package imports only from rows above its own. Within `models`, the same goes for its parts.
LAYERS = {
    "polar_async": [
        "errors text chat garbage scrubbing",
        "files validation trust",
        "config",
        "bound_secrets",
        "precedence",
        "benchmark scoring models",
        "store",
        "engine results",
        "sweep authoring viewer",
        "runner demo",
        "api cli",
        "__init__ __main__",
    ],
    "polar_async.models": [
        "__init__ account deadline",
        "model",
        "protocol retries",
        "credit follow_ups reported_costs",
        "prices live batch python reply_checks token_budget",
        "deployment",
    ],
}


def imported_by(source, module):
    """The full name of everything that a module's source imports, in whatever way."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = importlib.util.resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from (f"{origin}.{alias.name}" for alias in node.names)


def upward_imports(source, module):
    for package, layers in LAYERS.items():
        ranks = {name: rank for rank, layer in enumerate(layers) for name in layer.split()}
        for name in imported_by(source, module):
            if module.startswith(f"{package}.") and f"{name}.".startswith(f"{package}."):
                home, used = (each[len(package) + 1 :].partition(".")[0] for each in (module, name))
                if used != home and ranks.get(used, len(layers)) >= ranks[home]:
                    yield name


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


def test_imports_point_one_way():
    for path in (ROOT / "polar_async").rglob("*.py"):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        assert not list(upward_imports(path.read_bytes(), module)), module


@pytest.mark.parametrize(
    "source",
    [
        "import polar_async.sweep.plan",
        "import polar_async",
        "from polar_async import sweep",
        "from ..sweep import plan",
        "from .. import results",
    ],
)
def test_every_form_of_import_is_seen(source):
    assert list(upward_imports(source, "polar_async.engine.lane"))


@pytest.mark.parametrize("command", ["run", "report", "generate"])
def test_help_loads_nothing_heavy(command):
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "polar_async", command, "--help"], capture_output=True, text=True
    )
    assert (imports.returncode, re.search("aiohttp|matplotlib|huggingface_hub|genai_prices", imports.stderr)) == (
        0,
        None,
    )


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="argparse lays its help out differently from 3.13")
def test_the_option_reference_is_current():
    assert (ROOT / "docs/options.md").read_text(encoding="utf-8") == option_reference.render()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
        assert not anchor or re.search(
            rf"(?im)^#+ {anchor.replace('-', '[ ,-]+')}$", (page.parent / target).read_text(encoding="utf-8")
        )


@pytest.mark.parametrize("page", ["own-agents.md", "results.md", "new-instances.md"])
def test_the_examples_run(page):
    shutil.copytree(ROOT / "examples", "examples")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, command in (("sh", ["sh", "-e"]), ("python", [sys.executable])):
        for block in blocks(page, language):
            Path("example").write_text(block)
            ended = subprocess.run([*command, "example"], env=env, capture_output=True, text=True)
            assert ended.returncode == 0, ended.stderr
    assert len(list(Path().iterdir())) > 2


async def test_the_toml_examples_load():
    Path("vets.toml").write_text(*blocks("new-instances.md", "toml"))
    assert "25 instances passed" in (await cli("generate", "--domains", "vets.toml", "--out", "vets.json")).out
    Path("config.toml").write_text(*blocks("options.md", "toml"))
    assert load_config(Path("config.toml"), {}).models["fast"].quota == "team"
