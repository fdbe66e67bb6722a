"""A model file also serves as the starting point of a later training: it notes where each of the weights lies."""

import json
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from foldreg.errors import InputError

_PLACES_KEY = "foldreg.weights"


def note_weights(model: onnx.ModelProto, network: torch.nn.Module) -> None:
    """The exporter renames and transposes weights, and drops a decoder's. Find each again, or add it."""
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    places = {}
    for name, parameter in network.named_parameters():
        weight = parameter.detach().numpy()
        matching = (
            (key, transposed)
            for key, array in stored.items()
            for transposed, wanted in enumerate((weight, weight.T))
            if array.shape == wanted.shape and np.array_equal(array, wanted.astype(array.dtype))
        )
        if (place := next(matching, None)) is None:
            place = f"{name}.trained", 0  # its own name may be on a weight that the exporter folded
            model.graph.initializer.append(numpy_helper.from_array(weight.astype(np.float16), place[0]))
        places[name] = place
    model.metadata_props.add(key=_PLACES_KEY, value=json.dumps(places))


def load_weights(network: torch.nn.Module, path: Path) -> None:
    """Set the network's parameters to those of a model file."""
    model = onnx.load(path)
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    if not (notes := [note.value for note in model.metadata_props if note.key == _PLACES_KEY]):
        raise InputError(f"{path}: does not say where its weights lie, so it cannot be trained further")
    places = json.loads(notes[0])
    for name, parameter in network.named_parameters():
        key, transposed = places[name]
        parameter.data.copy_(torch.tensor(stored[key].T if transposed else stored[key]))
