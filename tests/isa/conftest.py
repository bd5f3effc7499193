"""The builds that several files here share."""

import pytest
from arm_machines import cross_build_package, cross_settings
from builds import HERE, Build


@pytest.fixture(scope="session")
def native(tmp_path_factory):
    return Build(tmp_path_factory.mktemp("native")).make_isa_module()


@pytest.fixture(scope="session")
def simde(tmp_path_factory):
    return Build(tmp_path_factory.mktemp("simde"), str(HERE / "simde" / "cc")).make_isa_module()


@pytest.fixture(scope="session")
def arm(tmp_path_factory):
    return cross_build_package(tmp_path_factory.mktemp("arm"))


@pytest.fixture(scope="session")
def arm_by_clang(tmp_path_factory):
    build = Build(tmp_path_factory.mktemp("clang"), "clang-19 --target=aarch64-linux-gnu")
    return build.make_isa_module(**cross_settings())
