"""Extensions that were compiled against ABI 1 rely on every line of abi_1.txt. Add lines; never change one."""

import re
import struct

import pytest
from downstream import ACL, HERE, build
from support import run_python

from acl_py import cython_api

MANGLED = re.compile(r"(struct )?__pyx_[te]_6acl_py_10cython_api_")


def pinned(kind):
    lines = (line.split(" ", 2) for line in (HERE / "abi_1.txt").read_text().splitlines())
    return {name: value for found, name, value in lines if found == kind}


def test_constants():
    assert {name: str(value) for name, value in vars(ACL).items()} == pinned("constant")


def test_exported_signatures():
    """Cython compares this text when it imports a function."""
    exported = {name: repr(capsule).split('"')[1] for name, capsule in cython_api.__pyx_capi__.items()}
    assert {name: MANGLED.sub("", text) for name, text in exported.items()} == pinned("function")


@pytest.mark.skipif(struct.calcsize("P") != 8, reason="the offsets are those of 64-bit platforms")
def test_struct_layouts_and_callback_types(tmp_path):
    lines = ["from cython cimport typeof", "from acl_py cimport cython_api as acl"]
    for name in pinned("callback"):
        lines += [f"cdef acl.{name} {name} = NULL", f"print('callback {name}', typeof({name}[0]))"]
    for name in pinned("struct"):
        lines += [f"cdef acl.{name} {name}", f"print('struct {name}', sizeof({name}))"]
    for field in pinned("field"):
        lines += [f"print('field {field}', <char*>&{field} - <char*>&{field.split('.')[0]}, typeof({field}))"]
    (tmp_path / "struct_layouts.pyx").write_text("\n".join(lines))
    build(tmp_path)
    printed = run_python(f"import sys; sys.path.append({str(tmp_path)!r}); import struct_layouts").stdout
    kinds = ("callback", "struct", "field")
    expected = [f"{kind} {name} {value}" for kind in kinds for name, value in pinned(kind).items()]
    assert MANGLED.sub("", printed).splitlines() == expected
