"""The example package builds with no flags, and passes its own tests."""

import shutil

from downstream import HERE, build
from support import run_python


def test_pairs(tmp_path):
    project = shutil.copytree(HERE.parents[1] / "docs/examples/pairs", tmp_path / "pairs")
    build(project, "exec(open('setup.py').read())")
    run_python(f"import os, sys, pytest; os.chdir({str(project)!r}); sys.exit(pytest.main(['-q', 'test_pairs.py']))")
