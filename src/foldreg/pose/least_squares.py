"""The arithmetic of one step of fine ICP, along the principal directions of motion."""

from typing import NamedTuple

import numpy as np

from foldreg.geometry.compiled import kernel
from foldreg.geometry.contact import set_jacobian
from foldreg.pose.residuals import Residuals

CUTOFF = 4.0  # standard deviations, at which Tukey's weight reaches zero


class Linearised(NamedTuple):
    """The least-squares problem of one ICP step, over the M matched samples and the D free directions of motion."""

    rows: np.ndarray  # (M,) of the residuals
    jacobian: np.ndarray  # (M, D) each height's change along each direction; 0 where a normal's noise could explain it
    directions: np.ndarray  # (7, D) small motions about `pivot`, each moving a typical sample by 1
    pivot: np.ndarray


class Step(NamedTuple):
    """A problem's solution, and how the samples lie after it."""

    lengths: np.ndarray  # (D,) along each direction
    weights: np.ndarray  # (M,) inverse variances, lowered for outliers
    shares: np.ndarray  # (M, D) how each sample's hold on the pose is divided among the directions
    tolerances: np.ndarray  # (D,) what the samples that hold each direction were allowed
    misfits: np.ndarray  # (D,) the standard deviation of their heights beyond the noise


def linearise(residuals: Residuals, free: list[int], tolerance: float) -> Linearised:
    """`free` indexes a small motion's seven numbers. The directions are the principal ones of the Hessian."""
    rows = np.flatnonzero(residuals.is_matched)
    full, pivot, hessian = np.empty((len(rows), 8)), np.zeros(3), np.zeros((7, 7))
    radius = _fill_jacobian(*residuals[:5], rows, tolerance, full, pivot, hessian)
    directions, jacobian = np.zeros((7, len(free))), np.empty((len(rows), len(free)))
    directions[free] = np.linalg.eigh(hessian[free][:, free])[1]
    _project(full, residuals.tilts, rows, directions, jacobian)
    directions[:3] /= radius
    directions[6] /= radius
    return Linearised(rows, jacobian, directions, pivot)


def solve(problem: Linearised, residuals: Residuals, tolerances: np.ndarray, damping: float) -> Step:
    """With a tolerance for each sample. The residuals' heights become those after the step."""
    count, freedoms = problem.jacobian.shape
    samples = problem.jacobian, problem.rows, residuals.heights, residuals.noise, tolerances
    (robust, weights, excess), shares = np.empty((3, count)), np.empty((count, freedoms))
    hessian, (gradient, totals, allowed, misfits) = damping * np.eye(freedoms), np.zeros((4, freedoms))
    _accumulate(*samples, robust, weights, hessian, gradient)
    lengths = np.linalg.solve(hessian, gradient)
    _advance(*samples, robust, lengths, shares, excess, totals, allowed)
    _read_misfits(np.argsort(excess), excess, robust, shares, totals, misfits)
    return Step(lengths, weights, shares, np.sqrt(allowed / (totals + 1e-12)), misfits)


@kernel
def _fill_jacobian(
    places: np.ndarray,
    normals: np.ndarray,
    heights: np.ndarray,
    noise: np.ndarray,
    tilts: np.ndarray,
    rows: np.ndarray,
    tolerance: float,
    full: np.ndarray,
    pivot: np.ndarray,
    hessian: np.ndarray,
) -> float:
    """A row of `full` has the seven derivatives, then the squared arm. Returns the radius that arms are given in."""
    for i in rows:
        for axis in range(3):
            pivot[axis] += places[i, axis] / len(rows)
    squares = 0.0
    for i in rows:
        for axis in range(3):
            squares += (places[i, axis] - pivot[axis]) ** 2
    radius = np.sqrt(squares / len(rows)) if squares > 0 else 1.0
    for k in range(len(rows)):
        i, row = rows[k], full[k]
        x, y, z = places[i, 0] - pivot[0], places[i, 1] - pivot[1], places[i, 2] - pivot[2]
        x, y, z, nx, ny, nz = x / radius, y / radius, z / radius, normals[i, 0], normals[i, 1], normals[i, 2]
        set_jacobian(row, x, y, z, nx, ny, nz)
        row[6], row[7] = x * nx + y * ny + z * nz, x * x + y * y + z * z
        weight = 1 / (1 + (tilts[i] / 0.1) ** 2 + (heights[i] / (tolerance + noise[i]) / 4) ** 2)
        for first in range(7):
            weighted = weight * row[first]
            for second in range(first + 1):  # `eigh` reads the lower triangle
                hessian[first, second] += weighted * row[second]
    return radius


@kernel
def _project(
    full: np.ndarray, tilts: np.ndarray, rows: np.ndarray, directions: np.ndarray, jacobian: np.ndarray
) -> None:
    for d in range(jacobian.shape[1]):
        turning = 1 - directions[3, d] ** 2 - directions[4, d] ** 2 - directions[5, d] ** 2
        for k in range(len(rows)):
            change = 0.0
            for number in range(7):
                change += full[k, number] * directions[number, d]
            jacobian[k, d] = change * (change**2 > (1 + turning * (full[k, 7] - 1)) * (2.5 * tilts[rows[k]]) ** 2)


@kernel
def _accumulate(
    jacobian: np.ndarray,
    rows: np.ndarray,
    heights: np.ndarray,
    noise: np.ndarray,
    tolerances: np.ndarray,
    robust: np.ndarray,
    weights: np.ndarray,
    hessian: np.ndarray,
    gradient: np.ndarray,
) -> None:
    for k in range(len(rows)):
        i = rows[k]
        variance = noise[i] ** 2 + tolerances[i] ** 2
        room = 1 - heights[i] ** 2 / (CUTOFF**2 * variance)
        robust[k] = room * room * (room > 0)
        weights[k] = robust[k] / variance
        for first in range(len(gradient)):
            weighted = weights[k] * jacobian[k, first]
            gradient[first] += weighted * heights[i]
            for second in range(len(gradient)):
                hessian[first, second] += weighted * jacobian[k, second]


@kernel
def _advance(
    jacobian: np.ndarray,
    rows: np.ndarray,
    heights: np.ndarray,
    noise: np.ndarray,
    tolerances: np.ndarray,
    robust: np.ndarray,
    lengths: np.ndarray,
    shares: np.ndarray,
    excess: np.ndarray,
    totals: np.ndarray,
    allowed: np.ndarray,
) -> None:
    for k in range(len(rows)):
        i, hold = rows[k], 1e-12
        for d in range(len(lengths)):
            heights[i] -= jacobian[k, d] * lengths[d]
            hold += jacobian[k, d] ** 2
        excess[k] = (heights[i] / 0.43) ** 2 - noise[i] ** 2  # a third of a normal distribution lies within 0.43 of 0
        for d in range(len(lengths)):
            shares[k, d] = jacobian[k, d] ** 2 / hold
            totals[d] += robust[k] * shares[k, d]
            allowed[d] += robust[k] * shares[k, d] * tolerances[i] ** 2


@kernel
def _read_misfits(
    order: np.ndarray,
    excess: np.ndarray,
    robust: np.ndarray,
    shares: np.ndarray,
    totals: np.ndarray,
    misfits: np.ndarray,
) -> None:
    """From the lower third of the heights that hold each direction: right even where most matches are false."""
    for d in range(len(totals)):
        passed = 0.0
        for k in order:
            passed += robust[k] * shares[k, d]
            if passed >= totals[d] / 3:
                misfits[d] = np.sqrt(excess[k] * (excess[k] > 0))
                break
