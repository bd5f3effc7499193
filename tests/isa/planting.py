"""Copies of a build with one bug planted in one kernel's source."""

import shlex
import subprocess
from typing import NamedTuple

from builds import UKERNELS, run


class Bug(NamedTuple):
    right: str
    wrong: str
    symptom: str | int  # what the harness prints, or the negative of the signal that ends it


def objects_with(bug, build, source, flags, folder):
    """The build's micro-kernels, but with the bug in `source`."""
    path = UKERNELS / source
    text, copy = path.read_text(), folder / path.name
    assert bug.right in text
    copy.write_text(text.replace(bug.right, bug.wrong))
    run(
        *shlex.split(build.compiler),
        *flags,
        "-O1",
        "-fPIC",
        f"-I{path.parent}",
        "-c",
        copy,
        "-o",
        copy.with_suffix(".o"),
    )
    return [copy.with_suffix(".o") if each.stem == path.stem else each for each in build.ukernel_objects()]


def assert_caught(bug, command, environment=None):
    done = subprocess.run(command, env=environment, text=True, capture_output=True, cwd=command[-2].parent)
    assert done.returncode == bug.symptom if isinstance(bug.symptom, int) else bug.symptom in done.stderr, done
