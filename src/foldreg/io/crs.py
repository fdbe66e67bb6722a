"""What a coordinate reference system says about units, and its two spellings: well-known text and GeoTIFF keys."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyproj
from pyproj.crs import CompoundCRS
from pyproj.database import get_units_map

from foldreg.cloud import CoordinateSystem

# Ids of the GeoTIFF standard: its record of keys, and the keys that are used here.
_KEY_DIRECTORY = 34735
_MODEL, _GEOGRAPHIC_CRS, _PROJECTED_CRS, _LINEAR_UNIT, _VERTICAL_CRS, _VERTICAL_UNIT = (
    1024, 2048, 3072, 3076, 4096, 4099
)  # fmt: skip
_IS_PROJECTED, _IS_GEOGRAPHIC = 1, 2
_USER_DEFINED = 32767
_UNKNOWN_HEIGHTS = 'VERT_CS["unknown",VERT_DATUM["unknown",2005],UNIT["metre",1],AXIS["Up",UP]]'


class Units(NamedTuple):
    """Metres in one unit along x and y, and along z. None where the file does not say."""

    horizontal: float | None
    vertical: float | None
    is_angular: bool  # x and y are longitude and latitude


def units_of(crs: CoordinateSystem) -> Units:
    """From the text where it can be parsed, and otherwise from the keys."""
    keys = _keys(crs)
    stated = [_parts_of_text(crs.wkt), _parts_of_keys(keys)]
    horizontal, vertical = (next(filter(None, parts), None) for parts in zip(*stated, strict=True))
    is_angular = horizontal.is_geographic if horizontal else keys.get(_MODEL) == _IS_GEOGRAPHIC
    heights = vertical.axis_info if vertical else horizontal.axis_info[2:] if horizontal else []
    along = horizontal.axis_info[0] if horizontal else None
    unit = _length_units().get(keys.get(_LINEAR_UNIT, 0))  # A projection of the file's own has no code, but a unit.
    return Units(
        None if is_angular else along.unit_conversion_factor if along else unit.conv_factor if unit else None,
        heights[0].unit_conversion_factor if heights else None,
        is_angular,
    )


def as_wkt(crs: CoordinateSystem) -> str:
    """As text; empty where its keys describe a projection that has no EPSG code."""
    if crs.wkt:
        return crs.wkt
    horizontal, vertical = _parts_of_keys(_keys(crs))
    if horizontal is None:
        return ""
    try:
        whole = CompoundCRS(f"{horizontal.name} + {vertical.name}", [horizontal, vertical]) if vertical else horizontal
        return whole.to_wkt("WKT1_GDAL")  # the version that LAS asks for
    except pyproj.exceptions.CRSError:
        return ""


def as_geotiff(crs: CoordinateSystem) -> dict[int, bytes]:
    """As GeoTIFF records; none where a part of its text has no EPSG code."""
    if crs.geotiff:
        return dict(crs.geotiff)
    horizontal, vertical = _parts_of_text(crs.wkt)
    if horizontal is None or not (horizontal.is_projected or horizontal.is_geographic):
        return {}
    keys = {_MODEL: _IS_GEOGRAPHIC, _GEOGRAPHIC_CRS: horizontal.to_epsg()}
    if horizontal.is_projected:
        keys = {_MODEL: _IS_PROJECTED, _PROJECTED_CRS: horizontal.to_epsg(), _LINEAR_UNIT: _unit_code(horizontal)}
    if vertical:
        keys |= {_VERTICAL_CRS: vertical.to_epsg(), _VERTICAL_UNIT: _unit_code(vertical)}
    if not all(value and value < _USER_DEFINED for value in keys.values()):
        return {}
    rows = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in keys.items())]
    return {_KEY_DIRECTORY: np.array(rows, "<u2").tobytes()}


def _keys(crs: CoordinateSystem) -> dict[int, int]:
    """After a header, each key is four shorts: id, the record that holds its value (0 for here), count and value."""
    data = crs.geotiff.get(_KEY_DIRECTORY, b"")
    rows = np.frombuffer(data[8 : len(data) // 8 * 8], "<u2").reshape(-1, 4).tolist()
    return {key: value for key, record, _, value in rows if record == 0}


def _parts_of_text(text: str) -> tuple[pyproj.CRS | None, pyproj.CRS | None]:
    """The horizontal and the vertical system."""
    if (whole := _parsed(text)) is None:
        return None, None
    parts = [part.source_crs or part if part.is_bound else part for part in whole.sub_crs_list or [whole]]
    horizontal = next((part for part in parts if len(part.axis_info) > 1), None)
    return horizontal, next((part for part in parts if part.is_vertical), None)


def _parts_of_keys(keys: dict[int, int]) -> tuple[pyproj.CRS | None, pyproj.CRS | None]:
    """The same from keys. A unit's own key overrides the unit that a code implies."""
    is_projected = keys.get(_MODEL, _IS_PROJECTED if _PROJECTED_CRS in keys else None) == _IS_PROJECTED
    horizontal = _parsed(f"EPSG:{keys.get(_PROJECTED_CRS if is_projected else _GEOGRAPHIC_CRS)}")
    if horizontal and is_projected:
        horizontal = _in_unit(horizontal, keys.get(_LINEAR_UNIT, 0)) if horizontal.is_projected else None
    elif horizontal and horizontal.is_geographic and keys.get(_MODEL, _IS_GEOGRAPHIC) != _IS_GEOGRAPHIC:
        horizontal = None  # The code gives only the datum of a geocentric or a local system.
    vertical = _parsed(f"EPSG:{keys.get(_VERTICAL_CRS)}")
    if not (vertical and vertical.is_vertical):
        vertical = _parsed(_UNKNOWN_HEIGHTS) if keys.get(_VERTICAL_UNIT) in _length_units() else None
    return horizontal, vertical and _in_unit(vertical, keys.get(_VERTICAL_UNIT, 0))


@cache
def _parsed(text: str) -> pyproj.CRS | None:
    try:
        return pyproj.CRS(text) if "[" in text or text.upper().startswith("EPSG:") else None  # no guesses by name
    except pyproj.exceptions.CRSError:
        return None


@cache
def _length_units() -> dict[int, Any]:
    return {int(unit.code): unit for unit in get_units_map("EPSG", "linear").values()}


def _unit_code(system: pyproj.CRS) -> int | None:
    metres = system.axis_info[0].unit_conversion_factor
    return next((code for code, unit in _length_units().items() if abs(unit.conv_factor / metres - 1) < 1e-9), None)


def _in_unit(system: pyproj.CRS, code: int) -> pyproj.CRS:
    if (unit := _length_units().get(code)) is None or code == _unit_code(system):
        return system
    definition = system.to_json_dict()
    definition.pop("id", None)
    for axis in definition["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": unit.name, "conversion_factor": unit.conv_factor}
    return pyproj.CRS.from_json_dict(definition)
