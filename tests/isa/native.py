"""The micro-kernels that this processor runs, and the self-check. Needs only the compiler that built acl_py."""

import json
import shlex
import shutil
import sysconfig

import pytest
from builds import HERE, UKERNELS, Build, assert_harness_passes, run

from acl_py._ukernels._isa import available_isas

FAULTS = {
    "bad-integer": "8-bit kernel",
    "bad-thin": "8-bit kernel",
    "bad-float": "float32 kernel",
    "bad-merge": "output stage",
    "bad-fused": "output stage in registers",
    "bad-copy": "copy",
    "bad-gemv": "GEMV",
    "bad-quantize": "quantization",
    "bad-blocks": "weights in blocks",
    "bad-softmax": "transformers",
}

REPORT_CHOICE = """
import json, warnings
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    from acl_py._ukernels import _isa
    _isa.select_isa(_isa.current_isa())
messages = [str(warning.message) for warning in caught if warning.category is RuntimeWarning]
print(json.dumps([_isa.current_isa(), _isa.available_isas(), _isa.isa_states(), messages]))
"""


@pytest.fixture(scope="module")
def planted(native, tmp_path_factory):
    build = Build(tmp_path_factory.mktemp("planted"))
    shutil.copytree(native.lib, build.lib)
    [module] = build.lib.rglob("_isa.*.so")
    objects = [path for path in (native.folder / "objects").rglob("*.o") if path.stem != "registry"]
    link = shlex.split(sysconfig.get_config_var("LDSHARED"))
    run(*link, "-fPIC", f"-I{UKERNELS}", HERE / "planted_registry.c", *objects, "-o", module)
    return build


def test_every_kernel_matches_the_oracle(native):
    assert_harness_passes([native.link_harness()], available_isas())


def test_wrong_kernels_give_way_with_a_warning_each(planted):
    current, available, states, messages = json.loads(planted.python("-c", REPORT_CHOICE))
    assert (current, available) == ("sound", ["sound", "portable"])
    for (name, part), message in zip(FAULTS.items(), messages, strict=True):
        assert part in states[name]
        assert name in message and part in message


def test_a_forced_isa_checks_itself_too(planted):
    current, _, _, messages = json.loads(planted.python("-c", REPORT_CHOICE, ACL_PY_ISA="bad-softmax"))
    assert current == "sound"
    assert len(messages) == 1 and "bad-softmax" in messages[0]
