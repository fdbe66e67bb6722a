"""t-SNE of descriptors, with a fixed seed and one thread, so that a picture comes out the same each time."""

import numpy as np

from foldreg.errors import require_extra


def embed(features: np.ndarray, dimensions: int) -> np.ndarray:
    """Places (K, `dimensions`) along the map's principal axes, each scaled to the range from 0 to 1."""
    tsne = require_extra("openTSNE", "plot").TSNE(
        dimensions,
        perplexity=min(40, (len(features) - 1) / 3),
        early_exaggeration_iter=100,
        n_iter=250,
        exaggeration=1.5,  # keeps clusters nearer to their like, so that colours vary smoothly
        neighbors="exact",
        negative_gradient_method="bh",
        random_state=0,
    )
    # A scan of one plane gives equal features, which have no map.
    jitter = np.random.default_rng(0).normal(scale=1e-6 * (features.std() or 1), size=features.shape)
    places = np.array(tsne.fit(features + jitter))
    places = places @ np.linalg.eigh(np.cov(places.T)).eigenvectors[:, ::-1]
    return (places - places.min(axis=0)) / np.ptp(places, axis=0)
