"""DINOv2 as an ONNX graph whose matrix products run in 8-bit integers, for a quick scan on a CPU.

The graph is built from the weights in a fraction of a second, so nothing is exported or stored, and
transformers is not imported. Weights are rounded once, with a scale for each output. Activations
are rounded as they come, with one scale for each image (Jacob et al. 2018).
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

OPSET, IR_VERSION = 17, 8
FUSED = "com.microsoft"  # the domain of ONNX Runtime's own operators
MAX_WEIGHT = 127


class QuantisedDinov2:
    """The network in two halves, for square images of one size. Threads may share it.

    Each image has a pass of its own, so its features do not depend on any other image.
    """

    def __init__(self, folder: Path, side: int) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        weights = load_file(folder / "model.safetensors")
        count = config["num_hidden_layers"]
        self.middle = count // 2 - 1  # the last block of the first half
        signed = not _signed_products_overflow()
        first, second = _Graph(weights, config, signed), _Graph(weights, config, signed)

        tokens = [first.embed(first.INPUT, side)]
        for number in range(count // 2):
            tokens.append(first.block(tokens[-1], number))
        self._first_half = first.session(tokens[1:])

        tokens = [second.INPUT]
        for number in range(count // 2, count):
            tokens.append(second.block(tokens[-1], number, only_class_token=number == count - 1))
        self._second_half = second.session(
            [*tokens[1:-1], second.normalise(tokens[-1], "layernorm")]
        )

    def __call__(self, pixels: np.ndarray, whole: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the patches' mean after each block but the last, and the final class token.

        `pixels` are those of one image, normalised, as float32 of shape (3, side, side). Unless
        `whole` is set, the pass ends at the middle block, and the class token is empty.
        """
        outputs = self._first_half.run(None, {_Graph.INPUT: pixels[None]})
        final = np.empty(0, np.float32)
        if whole:
            *later, class_token = self._second_half.run(None, {_Graph.INPUT: outputs[-1]})
            outputs, final = outputs + later, class_token[0, 0]
        return np.array([tokens[0, 1:].mean(0) for tokens in outputs]), final


def _signed_products_overflow() -> bool:
    """Return whether this processor overflows on signed weights, as x86 does without VNNI.

    Unsigned weights give the same results without overflow, but take over twice as long with VNNI.
    """
    ones = np.ones((1, 64, 64), np.float32)
    graph = _Graph({}, {}, signed=True)
    session = graph.session([graph.linear(graph.INPUT, ones[0], np.zeros(64, np.float32))])
    return not np.allclose(session.run(None, {graph.INPUT: ones})[0], 64, rtol=1e-3)


class _Graph:
    """An ONNX graph under construction. A method adds nodes, and returns the name of its result."""

    INPUT = "input"

    def __init__(
        self, weights: dict[str, np.ndarray], config: dict[str, Any], signed: bool
    ) -> None:
        self.weights = weights
        self.config = config
        self.signed = signed  # whether the rounded weights are int8, or else uint8 around 128
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def embed(self, pixels: str, side: int) -> str:
        """Turn an image into its class token and a token for each patch, with their positions."""
        patch, width = self.config["patch_size"], self.config["hidden_size"]
        kernel, bias = self._layer("embeddings.patch_embeddings.projection")
        maps = self._node("Conv", pixels, kernel, bias, strides=[patch, patch])
        columns = self._node("Reshape", maps, np.array([1, width, -1]))
        patches = self._node("Transpose", columns, perm=[0, 2, 1])
        tokens = self._node("Concat", self.weights["embeddings.cls_token"], patches, axis=1)
        return self._node("Add", tokens, self._positions(side // patch))

    def block(self, tokens: str, number: int, only_class_token: bool = False) -> str:
        """Apply one transformer block. The last one need not update the patches' tokens."""
        name = f"encoder.layer.{number}"
        normalised = self.normalise(tokens, f"{name}.norm1")
        query, key, value = (
            self.linear(normalised, *self._layer(f"{name}.attention.attention.{part}"))
            for part in ("query", "key", "value")
        )
        if only_class_token:
            tokens, query = self._first_token(tokens), self._first_token(query)
        heads = self.config["num_attention_heads"]
        mixed = self._node("MultiHeadAttention", query, key, value, num_heads=heads, domain=FUSED)
        tokens = self._add_scaled(
            tokens, mixed, f"{name}.attention.output.dense", f"{name}.layer_scale1"
        )
        hidden = self.linear(
            self.normalise(tokens, f"{name}.norm2"), *self._layer(f"{name}.mlp.fc1")
        )
        hidden = self._node("Gelu", hidden, domain=FUSED)
        return self._add_scaled(tokens, hidden, f"{name}.mlp.fc2", f"{name}.layer_scale2")

    def normalise(self, tokens: str, name: str) -> str:
        epsilon = self.config["layer_norm_eps"]
        return self._node("LayerNormalization", tokens, *self._layer(name), epsilon=epsilon)

    def session(self, outputs: list[str]) -> onnxruntime.InferenceSession:
        """Return a session that works in the thread that calls it."""
        ends = [
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
            for names in ([self.INPUT], outputs)
        ]
        model = helper.make_model(
            helper.make_graph(self.nodes, "dinov2", ends[0], ends[1], self.constants),
            opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid(FUSED, 1)],
            ir_version=IR_VERSION,
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )

    def _add_scaled(self, tokens: str, branch: str, layer: str, layer_scale: str) -> str:
        """Add a branch's last linear layer to the tokens, with its learnt scale folded into it."""
        weight, bias = self._layer(layer)
        scale = self.weights[f"{layer_scale}.lambda1"]
        return self._node("Add", tokens, self.linear(branch, weight * scale[:, None], bias * scale))

    def linear(self, tokens: str, weight: np.ndarray, bias: np.ndarray) -> str:
        steps = abs(weight).max(1).clip(1e-12) / np.float32(MAX_WEIGHT)
        zeros = np.zeros(len(steps), np.int8) if self.signed else np.full(len(steps), 128, np.uint8)
        rounded = (np.rint(weight.T / steps) + zeros).astype(zeros.dtype)
        offsets = "" if self.signed else zeros
        return self._node(
            "DynamicQuantizeMatMul", tokens, rounded, steps, offsets, bias, domain=FUSED
        )

    def _first_token(self, tokens: str) -> str:
        return self._node("Gather", tokens, np.array([0]), axis=1)

    def _positions(self, side: int) -> np.ndarray:
        """Return the position embeddings, interpolated to a grid of this many patches a side."""
        stored = torch.from_numpy(self.weights["embeddings.position_embeddings"][0])
        own_side = self.config["image_size"] // self.config["patch_size"]
        grid = stored[1:].T.reshape(1, -1, own_side, own_side)
        grid = torch.nn.functional.interpolate(grid, (side, side), mode="bicubic")
        return torch.cat([stored[:1], grid[0].flatten(1).T]).numpy()

    def _layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def _node(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, values: np.ndarray) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(values, name))
        return name
