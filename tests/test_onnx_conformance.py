"""The conformance cases that ship with the onnx package."""

import importlib

import numpy as np
import pytest
from oracle import assert_same
from support import require_module

import acl_py

onnx = require_module("onnx")


def cases_of(operator, keep=lambda node, inputs, outputs: True, with_node=False):
    """Importing an operator's module registers its cases; `collect_testcases` would take seconds to run them all."""
    registry = importlib.import_module("onnx.backend.test.case.node")
    importlib.import_module(f"{registry.__name__}.{operator.lower()}")
    found = [case for case in registry._NodeTestCases if [n.op_type for n in case.model.graph.node] == [operator]]
    found = [case for case in found if keep(case.model.graph.node[0], *case.data_sets[0])]
    assert found
    return [pytest.param(*case.model.graph.node[:with_node], *case.data_sets[0], id=case.name) for case in found]


def is_plain_8_bit(node, inputs, outputs):
    """Not in blocks, along the default axis, and between float32 and 8-bit integers."""
    names = {str(getattr(array, "dtype", None)) for array in (*inputs, *outputs)}
    return names <= {"float32", "int8", "uint8"} and all((a.name, a.i) == ("axis", 1) for a in node.attribute)


@pytest.mark.parametrize(("inputs", "outputs"), cases_of("MatMulInteger"))
def test_matmul_integer(isa, inputs, outputs):
    a, b, a_zero, b_zero = inputs
    assert_same(acl_py.matmul(a, b, a_zero_point=a_zero, b_zero_point=b_zero), outputs[0])


@pytest.mark.parametrize(("inputs", "outputs"), cases_of("QLinearMatMul"))
def test_qlinear_matmul(isa, inputs, outputs):
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = inputs
    stage = acl_py.Requantize(np.float32(a_scale) * np.float32(b_scale) / np.float32(y_scale), y_zero, y_zero.dtype)
    assert_same(acl_py.matmul(a, b, a_zero_point=a_zero, b_zero_point=b_zero, stage=stage), outputs[0], y_zero.dtype)


def conv_channels_first(node, x, w, **options):
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    padding = np.reshape(attributes.pop("pads", [0] * 4), (2, -1)).T
    assert not attributes
    return np.moveaxis(acl_py.conv(np.moveaxis(x, 1, -1), np.moveaxis(w, 1, -1), padding=padding, **options), -1, 1)


@pytest.mark.parametrize(("node", "inputs", "outputs"), cases_of("ConvInteger", with_node=True))
def test_conv_integer(isa, node, inputs, outputs):
    x, w, x_zero, w_zero = [*inputs, 0][:4]
    assert_same(conv_channels_first(node, x, w, x_zero_point=x_zero, w_zero_point=w_zero), outputs[0])


@pytest.mark.parametrize(("node", "inputs", "outputs"), cases_of("QLinearConv", with_node=True))
def test_qlinear_conv(isa, node, inputs, outputs):
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero = inputs
    stage = acl_py.Requantize(x_scale * w_scale / y_scale, y_zero, y_zero.dtype)
    found = conv_channels_first(node, x, w, x_zero_point=x_zero, w_zero_point=w_zero, stage=stage)
    assert_same(found, outputs[0], y_zero.dtype)


@pytest.mark.parametrize(("inputs", "outputs"), cases_of("DynamicQuantizeLinear"))
def test_dynamic_quantize_linear(isa, inputs, outputs):
    for found, expected in zip(acl_py.quantize(inputs[0], np.uint8), outputs, strict=True):
        assert_same(found, expected, expected.dtype)


@pytest.mark.parametrize(("inputs", "outputs"), cases_of("QuantizeLinear", is_plain_8_bit))
def test_quantize_linear(isa, inputs, outputs):
    x, scale, zero = inputs
    assert_same(acl_py.quantize(x, zero.dtype, axis=1, scale=scale, zero_point=zero)[0], outputs[0], zero.dtype)


@pytest.mark.parametrize(("inputs", "outputs"), cases_of("DequantizeLinear", is_plain_8_bit))
def test_dequantize_linear(isa, inputs, outputs):
    assert_same(acl_py.dequantize(*inputs, axis=1), outputs[0], np.float32)


@pytest.mark.parametrize(("inputs", "outputs"), cases_of("MatMul"))
def test_matmul(isa, inputs, outputs):
    np.testing.assert_allclose(acl_py.gemm(*inputs), outputs[0], rtol=1e-5, atol=1e-5)
