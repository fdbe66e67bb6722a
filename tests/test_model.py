import shutil

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import foldreg
from foldreg.descriptors.ppf_pyramid import WEIGHTS
from foldreg.model import RANKER


@pytest.fixture
def copied(tmp_path):
    return shutil.copy(WEIGHTS, tmp_path)


def test_a_copy_of_the_shipped_weights_gives_the_same_results(example, copied):
    scans = example.source, example.target
    assert_array_equal(foldreg.register(*scans, model=copied).transform, foldreg.register(*scans).transform)
    assert_array_equal(foldreg.describe(scans[0], model=copied).features, foldreg.describe(scans[0]).features)
    assert_array_equal(foldreg.align(scans, model=copied).poses, foldreg.align(scans).poses)


def test_the_ranker_beside_a_model_is_the_one_that_scores(example, copied, tmp_path):
    ranker = onnx.load(RANKER)
    for weights in ranker.graph.initializer:
        if weights.data_type == onnx.TensorProto.FLOAT and len(weights.dims) == 2:
            weights.CopyFrom(onnx.numpy_helper.from_array(np.zeros(weights.dims, np.float32), weights.name))
    onnx.save(ranker, tmp_path / RANKER.name)
    assert foldreg.register(example.source, example.target, model=copied, refine=False).confidence < 0.5
