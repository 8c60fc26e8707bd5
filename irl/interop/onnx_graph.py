"""Building an ONNX graph one operation at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...errors import require
from ..accel.network import Network
from ..models.normalizer import Normalizer

# Old enough for the runtimes that people have installed.
OPSET, _IR_VERSION = 17, 8


class Graph:
    """Values are names. Anything else given as an operand becomes a float32 or int64 constant."""

    def __init__(self) -> None:
        self._onnx = require("onnx", "onnx")
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []

    def input(self, name: str, dtype: type, *row_shape: int) -> str:
        self._inputs.append(self._batch(name, dtype, row_shape))
        return name

    def __call__(self, operation: str, *operands: Any, **attributes: Any) -> str:
        names = [o if isinstance(o, str) else self._constant(o) for o in operands]
        result = f"{operation}_{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(operation, names, [result], **attributes))
        return result

    def cast(self, value: str, dtype: type) -> str:
        return self("Cast", value, to=self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def clip(self, value: str, low: Any, high: Any) -> str:
        low, high = (np.asarray(bound, np.float32) for bound in (low, high))
        return self("Min", self("Max", value, low), high)

    def standardize(self, normalizer: Normalizer, rows: str) -> str:
        scaled = self("Mul", self("Sub", rows, normalizer.mean), normalizer.scale)
        adapts = True if normalizer.adapts is None else normalizer.adapts
        limit = np.where(adapts, normalizer.limit, np.inf)
        return self.clip(scaled, -limit, limit)

    def network(self, network: Network, rows: str) -> str:
        for layer in network.layers[:-1]:
            rows = self(network.activation.capitalize(), self("Gemm", rows, *layer))
        return self("Gemm", rows, *network.layers[-1])

    def row_sums(self, rows: str) -> str:
        return self("ReduceSum", rows, [1], keepdims=0)

    def inline(self, content: bytes, inputs: Mapping[str, str], output: str) -> str:
        """The `output` of another model, whose inputs are given these values."""
        prefix = f"inner_{len(self._nodes)}_"
        inner = self._onnx.compose.add_prefix(self._onnx.load_from_string(content), prefix).graph
        for name, value in inputs.items():
            self._nodes.append(self._onnx.helper.make_node("Identity", [value], [prefix + name]))
        self._nodes += inner.node
        self._constants += inner.initializer
        return prefix + output

    def model(self, value: str, name: str, dtype: type, *row_shape: int) -> bytes:
        """The graph with `value` as its one output, called `name`."""
        helper = self._onnx.helper
        nodes = [*self._nodes, helper.make_node("Identity", [value], [name])]
        output = self._batch(name, dtype, row_shape)
        model = helper.make_model(
            helper.make_graph(nodes, name, self._inputs, [output], self._constants),
            producer_name="onlooker",
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=_IR_VERSION,
        )
        self._onnx.checker.check_model(model, full_check=True)
        return model.SerializeToString()

    def _batch(self, name: str, dtype: type, row_shape: Sequence[int]) -> Any:
        kind = self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self._onnx.helper.make_tensor_value_info(name, kind, ["N", *row_shape])

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.int64 if array.dtype.kind in "iu" else np.float32)
        name = f"constant_{len(self._constants)}"
        self._constants.append(self._onnx.numpy_helper.from_array(array, name))
        return name
