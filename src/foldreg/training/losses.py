"""What the network is asked to do: match places between two scans, and tell how each stood and was seen."""

import torch
from torch import Tensor
from torch.nn import functional

from foldreg.descriptors.ppf_pyramid import SHARPNESS
from foldreg.training.batches import SAME_PLACE, Batch
from foldreg.training.network import Outputs

_OTHER_PLACE = 3.0  # voxels; a match between `SAME_PLACE` and this is neither rewarded nor punished
_LEFT_OUT = -50.0  # far under any score; much lower would send exp down its slow path
_WEIGHTS = {"matching": 1.0, "distinctness": 0.3, "facing": 1.0, "sensor": 0.5, "up": 0.7}


def training_loss(outputs: Outputs, batch: Batch, side_tasks: bool) -> tuple[Tensor, dict[str, Tensor]]:
    """The loss, and figures to log: its terms and the share of anchors whose best match is right.

    The side tasks need what only the generator knows about a scan.
    """
    figures = _matching_figures(outputs, batch) | (_side_figures(outputs, batch) if side_tasks else {})
    loss = torch.stack([weight * figures[name] for name, weight in _WEIGHTS.items() if name in figures]).sum()
    return loss, figures


def _side_figures(outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
    facing = functional.binary_cross_entropy_with_logits(
        outputs.facing, (batch.facing > 0).float(), weight=(3 * batch.facing.abs()).clamp(max=1)
    )
    distances = batch.to_sensor.norm(dim=1)
    misses = (outputs.to_sensor - batch.to_sensor).norm(dim=1) / (distances + 16)
    up = (outputs.up - batch.up).square().sum(1).mean()
    return {"facing": facing, "sensor": (misses * (distances > 0)).mean(), "up": up}


def _matching_figures(outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
    """InfoNCE of each anchor against every point of the pair's other cloud."""
    partners = torch.arange(len(batch.rows), device=batch.rows.device) ^ 1
    anchor_rows = batch.rows.gather(1, batch.anchors)
    anchor_places = batch.places.take_along_dim(batch.anchors[..., None], 1)
    distances = (anchor_places[:, :, None] - batch.places[partners][:, None]).norm(dim=3)
    candidates = outputs.descriptors.index_select(0, batch.rows[partners].flatten()).unflatten(0, batch.rows.shape)
    scores = (SHARPNESS * outputs.descriptors[anchor_rows] @ candidates.mT).masked_fill(distances > 1e5, _LEFT_OUT)
    same = scores.masked_fill(distances > SAME_PLACE, _LEFT_OUT).logsumexp(2)
    other = scores.masked_fill(distances < _OTHER_PLACE, _LEFT_OUT).logsumexp(2)
    right = (distances.gather(2, scores.argmax(2, keepdim=True))[..., 0] < _OTHER_PLACE).float()
    return {
        "matching": functional.softplus(other - same).mean(),
        "distinctness": functional.binary_cross_entropy_with_logits(outputs.distinctness[anchor_rows], right),
        "right": right.mean(),
    }
