"""Turn the networks into the ONNX files that the package runs."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from foldreg.descriptors.networks import DESCRIPTOR_KEY, FORMAT_KEY, FORMAT_VERSION
from foldreg.descriptors.ppf_foldnet import PAIR_FEATURE_KEY
from foldreg.descriptors.ppf_pyramid import DESCRIPTOR_SIZE
from foldreg.descriptors.supervised import ENCODINGS
from foldreg.geometry.pyramid import LEVELS, build_pyramid
from foldreg.pose.matching import CHOICES
from foldreg.training.foldnet import FoldNet
from foldreg.training.matcher import Matcher
from foldreg.training.network import Outputs, PyramidNetwork
from foldreg.training.ranker import Ranker
from foldreg.training.stored_weights import note_weights


def export_network(network: PyramidNetwork) -> bytes:
    """The descriptor network as an ONNX model for clouds of any size, with its weights stored in half precision."""
    cloud = np.random.default_rng(0).uniform(0, 40, (2000, 3))
    inputs = {name: torch.from_numpy(array) for name, array in build_pyramid(cloud).network_inputs().items()}
    sizes = {str(level): torch.export.Dim(f"level_{level}") for level in range(1, LEVELS)}
    shapes = {name: {0: sizes[name.split("_")[1][0]]} for name in inputs}
    model = _exported(network, {"inputs": inputs}, (shapes,), list(inputs), Outputs._fields)
    return _descriptor_file(model, network, "ppf-pyramid")


def export_foldnet(network: FoldNet, pair_feature: str) -> bytes:
    """PPF-FoldNet's encoder as an ONNX model for any numbers of patches and pairs. The decoder's weights ride along."""
    shapes = ({0: torch.export.Dim("patches"), 1: torch.export.Dim("points")},)
    model = _exported(network, {"pairs": torch.zeros(3, 5, 4)}, shapes, ["pairs"], ["descriptors"])
    model.metadata_props.add(key=PAIR_FEATURE_KEY, value=pair_feature)
    return _descriptor_file(model, network, "ppf-foldnet")


def export_supervised(network: torch.nn.Module, descriptor: str) -> bytes:
    """One of PPF-FoldNet's learned rivals as an ONNX model for any number of patches."""
    example = {"patches": torch.zeros(3, *ENCODINGS[descriptor].shape)}
    model = _exported(network, example, ({0: torch.export.Dim("count")},), ["patches"], ["descriptors"])
    return _descriptor_file(model, network, descriptor)


def export_ranker(ranker: Ranker) -> bytes:
    """The ranker as an ONNX model for any number of poses."""
    example = torch.zeros(5, len(ranker.mean))
    shapes = ({0: torch.export.Dim("poses")},)
    return _exported(ranker, {"features": example}, shapes, ["features"], ["scores"]).SerializeToString()


def export_matcher() -> bytes:
    """The matcher as an ONNX model for any numbers of descriptors."""
    example = {"queries": torch.zeros(5, DESCRIPTOR_SIZE), "features": torch.zeros(7, DESCRIPTOR_SIZE)}
    shapes = ({0: torch.export.Dim("queries")}, {0: torch.export.Dim("features", min=CHOICES)})
    outputs = ["affinities", "columns", "row_sums", "column_sums"]
    return _exported(Matcher(), example, shapes, ["queries", "features"], outputs).SerializeToString()


def _exported(
    module: torch.nn.Module, example: Any, shapes: Any, input_names: Sequence[str], output_names: Sequence[str]
) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.cpu().eval(),
            kwargs=example,
            input_names=input_names,
            output_names=output_names,
            dynamic_shapes=shapes,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    _strip_notes(model.graph)
    onnx.helper.set_model_props(model, {FORMAT_KEY: FORMAT_VERSION})
    return model


def _descriptor_file(model: onnx.ModelProto, network: torch.nn.Module, descriptor: str) -> bytes:
    _halve_weights(model.graph)
    note_weights(model, network)
    model.metadata_props.add(key=DESCRIPTOR_KEY, value=descriptor)
    return model.SerializeToString()


def _strip_notes(graph: onnx.GraphProto) -> None:
    """The exporter's notes hold stack traces, and with them paths on the training machine."""
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")


def _halve_weights(graph: onnx.GraphProto) -> None:
    """Store matrices as float16 behind a cast, which the runtime folds away when it loads the file."""
    for weight in graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT and len(weight.dims) >= 2:
            name, stored = weight.name, f"{weight.name}.half"
            weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight).astype(np.float16), stored))
            graph.node.insert(0, onnx.helper.make_node("Cast", [stored], [name], to=onnx.TensorProto.FLOAT))
