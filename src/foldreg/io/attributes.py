"""Fitting attributes to what a format can store."""

import re
from collections.abc import Container, Iterable, Mapping

import numpy as np

from foldreg.cloud import AXES, COLOUR, NORMAL, Cloud, stacked
from foldreg.io.records import Columns

_NORMAL_NAME = re.compile(r"n([xyz])|(?:nor:)?normals?[ _.:]?([xyz])|normals[_:]([012])", re.IGNORECASE)
_COLOUR_NAME = re.compile(r"(?:diffuse_|color)?(red|green|blue)", re.IGNORECASE)


def usual_name(name: str) -> str:
    """Our name for a normal's or a colour's component, however it is spelt; any other name as it is."""
    if normal := _NORMAL_NAME.fullmatch(name):
        return NORMAL[int(normal[3])] if normal[3] else "n" + (normal[1] or normal[2]).lower()
    colour = _COLOUR_NAME.fullmatch(name)
    return colour[1].lower() if colour else name


def unique_names(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """The names, with underscores added to any that repeats or is taken."""
    used, result = set(taken), []
    for name in names:
        while name in used:
            name += "_"
        used.add(name)
        result.append(name)
    return result


def renamed(columns: Mapping[str, np.ndarray], names: Iterable[str], taken: Iterable[str] = ()) -> Columns:
    """Attributes under new names, kept apart from each other, from x, y and z, and from those `taken`."""
    return dict(zip(unique_names(names, [*AXES, *taken]), columns.values(), strict=True))


def with_usual_names(columns: Mapping[str, np.ndarray]) -> Columns:
    """Attributes with normals and colours under our names."""
    return renamed(columns, (usual_name(name) if usual_name(name) not in columns else name for name in columns))


def spread(names: tuple[str, ...], array: np.ndarray) -> Columns:
    """The columns of an (N, K) array by name."""
    return dict(zip(names, array.T, strict=False))


def scalars(columns: Mapping[str, np.ndarray]) -> Columns:
    """Attributes with each vector split into `name_0`, `name_1` and so on."""
    parts = [
        (name if column.ndim == 1 else f"{name}_{index}", part)
        for name, column in columns.items()
        for index, part in enumerate(column.reshape(len(column), -1).T)
    ]
    return dict(zip(unique_names(name for name, _ in parts), (part for _, part in parts), strict=True))


def numeric(columns: Mapping[str, np.ndarray], lost: list[str], *, one_word: bool = True) -> Columns:
    """The attributes that are numbers, in common types and under `one_word` names. The rest are noted in `lost`."""
    common = {"b1": "u1", "f2": "f4", "f16": "f8"}
    kept = {
        name: column.astype(common.get(column.dtype.str[1:], column.dtype.str[1:]), copy=False)
        for name, column in columns.items()
        if column.dtype.kind in "biuf"
    }
    lost += left_out(columns, kept)
    kept = {name: column.reshape(len(column), -1) if column.ndim > 2 else column for name, column in kept.items()}
    return renamed(kept, (re.sub(r"\s", "_", name) if one_word else name for name in kept))


def left_out(columns: Iterable[str], kept: Container[str]) -> list[str]:
    """What to tell the user about the attributes that are not in `kept`."""
    groups = dict.fromkeys(NORMAL, "normals") | dict.fromkeys(COLOUR, "colours")
    return list(dict.fromkeys(groups.get(name, name) for name in columns if name not in kept))


def fits(column: np.ndarray, low: float, high: float) -> bool:
    """Whether a column holds only whole numbers from `low` to `high`."""
    whole = column.dtype.kind != "f" or (column == np.rint(column)).all()
    return bool(whole and (column.size == 0 or (low <= column.min().item() and column.max().item() <= high)))


def check_doubles(columns: Mapping[str, np.ndarray], lost: list[str]) -> None:
    """Note in `lost` the integers that are too long to be stored as float64."""
    whole = {name: column for name, column in columns.items() if column.dtype.kind in "iu"}
    lost += [f"the last digits of {name}" for name, column in whole.items() if not fits(column, -(2**53), 2**53)]


def narrowed(column: np.ndarray) -> np.ndarray:
    """A column of whole numbers in the smallest integer type that holds them; any other as it is."""
    if not fits(column, -(2**31), 2**31 - 1):
        return column
    return column.astype(np.int32 if column.min() < 0 else np.min_scalar_type(int(column.max())))


def as_declared(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Parsed numbers in their declared type, unless that would change them."""
    if dtype.kind == "f":
        return values if (np.abs(values) > 2**16).any() else values.astype(dtype)  # Time stamps need their digits.
    return values.astype(dtype) if fits(values, np.iinfo(dtype).min, np.iinfo(dtype).max) else values


def full_colour(colours: np.ndarray) -> int:
    """The value of full brightness: files use 1, 255 or 65535, whatever their number type.

    Computed colours overshoot it. On the next scale up, those of the limits here would all be nearly black.
    """
    colours = colours[np.isfinite(colours)]
    brightest = colours.max(initial=0)
    if colours.dtype.kind != "f":
        return 255 if brightest <= 255 else 65535
    is_fraction = brightest <= 1 or (brightest < 16 and not fits(colours, -np.inf, np.inf))
    return 1 if is_fraction else 255 if brightest < 1024 else 65535


def with_colour_bits(columns: Mapping[str, np.ndarray], bits: int, lost: list[str], whole: Cloud) -> Columns:
    """Attributes of some rows of `whole`, with colours of 8 or 16 unsigned bits. Lost depth is noted in `lost`."""
    colours = stacked(columns, COLOUR)
    if colours is None or whole.colours is None or colours.dtype == f"uint{bits}":
        return dict(columns)
    full, top = full_colour(whole.colours), 2**bits - 1
    if (colours > 1.01 * full).any():
        lost.append("colours beyond full brightness")
    if full > top:
        colours = np.nan_to_num(colours).clip(0, full).astype(np.uint16)
        high, low = np.divmod(colours, 256)
        if low.any() and (low != high).any():
            lost.append("colour depth beyond 8 bits")
        return {**columns, **spread(COLOUR, high.astype(np.uint8))}
    levels = np.rint(np.nan_to_num(colours) * np.float32(top / full)).clip(0, top)
    return {**columns, **spread(COLOUR, levels.astype(f"uint{bits}"))}
