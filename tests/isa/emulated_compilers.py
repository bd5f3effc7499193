"""The micro-kernels as other compilers build them. Run by .ci/emulated."""

from arm_machines import qemu
from builds import HERE, Build, assert_harness_passes

from acl_py._ukernels._isa import available_isas


def test_an_old_compiler_leaves_the_isa_out_and_says_so(tmp_path):
    build = Build(tmp_path, str(HERE / "old_cc")).make_isa_module()
    reason = build.python("-c", "from acl_py._ukernels._isa import isa_states; print(isa_states()['avxvnni'])")
    assert "compiler" in reason
    assert build.python("-c", "import acl_py; print(*acl_py.available_isas())").split() == [
        isa for isa in available_isas() if isa != "avxvnni"
    ]


def test_clang_builds_the_x86_kernels(tmp_path):
    build = Build(tmp_path, "clang-19").make_isa_module()
    assert {"amx", "avx2", "avxvnni", "avx512vnni"} <= {path.stem for path in build.ukernel_objects()}
    assert_harness_passes([build.link_harness()], available_isas())


def test_clang_builds_the_arm_kernels(arm_by_clang):
    assert_harness_passes([*qemu("max"), arm_by_clang.link_harness("-static")], ["i8mm", "dotprod", "neon", "portable"])
