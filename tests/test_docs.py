"""The manual's examples run, its links lead somewhere, and its reference is whole."""

import importlib
import inspect
import re
from pathlib import Path

import pytest
from support import require_module, run_python

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "bench/README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
OPTIONAL_MODULES = ("Cython", "ai_edge_litert", "dask", "distributed", "numba", "onnx", "pyopencl", "sklearn")
PUBLIC_MODULES = ("acl_py", "acl_py.runtime", "acl_py.kernels", "acl_py.functions")


def read(page):
    return page.read_text(encoding="utf-8")


def script_of(page):
    """The page's Python blocks, each on its own lines, so that a traceback points into the page."""
    text, script = read(page), ""
    for block in FENCED.finditer(text):
        if block[1] == "python":
            script += "\n" * (text.count("\n", 0, block.start(2)) - script.count("\n")) + block[2]
    return script


def prose_of(page):
    return FENCED.sub("", read(page))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def links_of(page):
    without_code = re.sub(r"`[^`]*`", "", prose_of(page))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", without_code) if "://" not in link]


@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page)], ids=lambda page: page.name)
def test_examples_run(page):
    script = script_of(page)
    for name in OPTIONAL_MODULES:
        if re.search(rf"^\s*(import|from) [\w.]*\b{name}\b", script, re.MULTILINE):
            require_module(name)
    run_python(script)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors_of(target))

    assert [link for link in links_of(page) if not resolves(link)] == []


def test_readme_lists_every_page():
    assert {page.relative_to(ROOT).as_posix() for page in PAGES[1:]} - set(links_of(PAGES[0])) == set()


@pytest.mark.parametrize("module_name", PUBLIC_MODULES)
def test_reference_has_every_public_name_member_and_argument(module_name):
    module = importlib.import_module(module_name)
    section = read(ROOT / "docs/api.md").partition(f"\n## `{module_name}`\n")[2].partition("\n## ")[0]
    code = [block[2] for block in FENCED.finditer(section) if block[1] == "text"]
    code += re.findall(r"`([^`]*)`", FENCED.sub("", section))
    names = set(module.__all__)
    for value in [getattr(module, name) for name in module.__all__]:
        members = [name for name in dir(value) if inspect.isclass(value) and not name.startswith("_")]
        names.update(members)
        for function in filter(inspect.isroutine, [value, *(getattr(value, name) for name in members)]):
            names.update(inspect.signature(function).parameters)
    assert names - {"self", "cls"} - set(re.findall(r"\w+", " ".join(code))) == set()
