"""Rewriting an exported graph, in place."""

import itertools
import math
from typing import Any

import numpy as np
import torch

from reid_zoo.extras import optional
from reid_zoo.runtime.int8.rounding import quantised_weight

LARGE = 2**16  # smaller weights would save little, and belong to parts that rounding harms
MIDDLE = 128  # of uint8


def quantise(model: Any) -> None:
    """Round the weights to 8 bits. A transformer's products are computed so; convolutions are only stored so."""
    new = _NewNodes(model)
    for node in list(model.graph):
        weight = node.inputs[1] if node.op_type in ("MatMul", "Conv") else None
        if weight is None or weight.const_value is None or math.prod(weight.shape) < LARGE:
            continue
        values = torch.tensor(weight.const_value.numpy())
        if node.op_type == "Conv":
            integers, scale = quantised_weight(values)
            node.replace_input_with(1, new("Mul", new.floats(integers), scale))
        elif len(node.inputs[0].shape) == 3:  # tokens
            integers, scale = quantised_weight(values.T)
            rows, step, zero = new.tape.op_multi_out("DynamicQuantizeLinear", node.inputs[:1], num_outputs=3)
            # With signed weights, onnxruntime's sums saturate on x86 processors that lack VNNI.
            unsigned = (integers.T.int() + MIDDLE).to(torch.uint8)
            products = new.floats(new("MatMulInteger", rows, unsigned, zero, np.uint8(MIDDLE)))
            _replace(node, new("Mul", products, new("Mul", step, scale.flatten())))
    new.tidy()


def fix_shapes(model: Any) -> None:
    """Make every shape but the batch size a constant, since OpenCV 4 cannot compute one while it runs."""
    new = _NewNodes(model)
    corners = new("Slice", model.graph.inputs[0], [0, 0, 0], [1, 1, 1], [1, 2, 3])  # one number a crop
    for node in list(model.graph):
        shape = [side if isinstance(side, int) else -1 for side in node.outputs[0].shape or ()]
        if shape.count(-1) != 1 or node.outputs[0].is_graph_output():
            continue
        if node.op_type in ("Reshape", "Squeeze", "Unsqueeze"):
            _replace(node, new("Reshape", node.inputs[0], shape))
        elif node.op_type == "Resize" and len(node.inputs) > 3:
            scales = [1, 1, *np.divide(shape[2:], node.inputs[0].shape[2:])]
            node.replace_input_with(2, new.constant(np.array(scales, np.float32)))
            node.resize_inputs(3)
        elif node.op_type == "Expand" and shape[0] == -1 and node.outputs[0].dtype.is_floating_point():
            zeros = new("Mul", new("Reshape", corners, [-1, *[1] * len(shape[1:])]), torch.zeros(1, *shape[1:]))
            _replace(node, new("Add", zeros, node.inputs[0]))
    new.tidy()


def avoid_opencv_faults(model: Any) -> None:
    """Spell two activations otherwise, with the same result."""
    new = _NewNodes(model)
    for node in list(model.graph):
        if node.op_type == "Erf":
            _halve_last(node)
        elif node.op_type == "HardSigmoid":  # it takes any product with one for HardSwish
            slope, offset = (np.float32(node.attributes.get_float(*pair)) for pair in (("alpha", 0.2), ("beta", 0.5)))
            line = new("Add", new("Mul", node.inputs[0], slope), offset)
            _replace(node, new("Clip", line, np.float32(0), np.float32(1)))
    new.tidy()


def _replace(node: Any, value: Any) -> None:
    """The value takes on the type and shape of the node's output, which later rewrites read."""
    value.type, value.shape = node.outputs[0].type, node.outputs[0].shape
    node.outputs[0].replace_all_uses_with(value)


def _halve_last(erf: Any) -> None:
    """It crashes on GELU as x * (0.5 * (erf + 1)), but knows (x * (erf + 1)) * 0.5."""
    chain = [erf]
    while len(chain) < 4 and len(chain[-1].successors()) == 1:
        chain += chain[-1].successors()
    if [link.op_type for link in chain] == ["Erf", "Add", "Mul", "Mul"]:
        first, last = chain[2:]
        if (half := first.inputs[0]).const_value is not None and last.inputs[1] is first.outputs[0]:
            first.replace_input_with(0, last.inputs[0])
            last.replace_input_with(0, first.outputs[0])
            last.replace_input_with(1, half)


class _NewNodes:
    def __init__(self, model: Any) -> None:
        self.model, self.ir = model, optional("onnx_ir", "onnx")
        self.tape = self.ir.tape.Tape(model.graph)

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Any:
        return self.tape.op(
            operator, [x if isinstance(x, self.ir.Value) else self.constant(x) for x in inputs], attributes
        )

    def constant(self, values: Any) -> Any:
        name = next(name for n in itertools.count() if (name := f"constant_{n}") not in self.model.graph.initializers)
        return self.tape.initializer(self.ir.tensor(np.asarray(values, order="C")), name)

    def floats(self, integers: Any) -> Any:
        return self("Cast", integers, to=self.ir.DataType.FLOAT)

    def tidy(self) -> None:
        self.model.graph.sort()
        optional("onnx_ir.passes.common", "onnx").RemoveUnusedNodesPass()(self.model)
