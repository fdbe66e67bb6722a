"""The header of a LAS file: its records, point format, coordinate system and grid."""

import copy
import math
from collections.abc import Container, Sequence

import laspy
import numpy as np

from foldreg.cloud import COLOUR, Cloud, CoordinateSystem
from foldreg.io.crs import as_geotiff, as_wkt, units_of
from foldreg.io.records import finite_bounds

_PROJECTION = "LASF_Projection"
_WKT_RECORD = 2112
_GEOTIFF_RECORDS = (34735, 34736, 34737)
_SECONDS_IN_A_WEEK = 604_800
_MOST_STEPS = 2e9  # from the offset, in a signed 32-bit number
_DEGREE_STEP = 1e-8  # about a millimetre


def has_other_records(header: laspy.LasHeader) -> bool:
    """Whether it has records, such as a vendor's, that a Cloud has no place for."""
    own = (_PROJECTION, "liblas", "LASF_Spec", "copc", "laszip encoded")
    return any(record.user_id not in own for record in _records(header))


def coordinate_system(header: laspy.LasHeader) -> CoordinateSystem | None:
    data = {vlr.record_id: bytes(vlr.record_data_bytes()) for vlr in _records(header) if vlr.user_id == _PROJECTION}
    wkt = data.get(_WKT_RECORD, b"").rstrip(b"\0").decode(errors="replace")
    geotiff = {record: data[record] for record in _GEOTIFF_RECORDS if record in data}
    return CoordinateSystem(wkt, geotiff) if wkt or geotiff else None


def header_for(cloud: Cloud, lost: list[str]) -> laspy.LasHeader:
    """The header of the file that `cloud` came from, or a new one, made to fit. `cloud` may be a stream's extremes."""
    native = cloud.native_to("las")
    header = copy.deepcopy(native.data) if native else _new_header(cloud.attributes, cloud.crs)
    if not native and (times := cloud.attributes.get("gps_time")) is not None and times.dtype.kind in "iuf":
        header.global_encoding.gps_time_type = int(((times < 0) | (times > 2 * _SECONDS_IN_A_WEEK)).any())
    if not native and cloud.crs and units_of(cloud.crs).is_angular:
        header.scales = np.array([_DEGREE_STEP, _DEGREE_STEP, header.scales[2]])
    if header.global_encoding.waveform_data_packets_internal:
        header.global_encoding.waveform_data_packets_internal = False
        lost.append("waveforms")
    header.start_of_waveform_data_packet_record = 0
    header.generating_software = "foldreg"
    _remove_records(header, "copc")  # Its index describes where the points were.
    _set_coordinate_system(header, cloud.crs, lost)
    _set_grid(header, cloud.points, lost)
    return header


def merged_header(
    headers: Sequence[laspy.LasHeader], names: Container[str], crs: CoordinateSystem | None
) -> laspy.LasHeader:
    """One header for the points of several LAS files, whose attributes have these `names`."""
    first = headers[0]
    alike = all(header.point_format == first.point_format for header in headers)
    lacks_colour = COLOUR[0] in names and COLOUR[0] not in first.point_format.dimension_names
    merged = copy.deepcopy(first) if alike and not lacks_colour else _new_header(names, crs)
    merged.scales = np.abs([header.scales for header in headers]).min(axis=0)
    merged.global_encoding.gps_time_type = next(iter(gps_time_types(headers)), 0)
    return merged


def gps_time_types(headers: Sequence[laspy.LasHeader]) -> list[int]:
    """The distinct kinds of time in these files: 0 counts from the week's start, 1 from a fixed date."""
    timed = (header for header in headers if "gps_time" in header.point_format.dimension_names)
    return list(dict.fromkeys(int(header.global_encoding.gps_time_type) for header in timed))


def _records(header: laspy.LasHeader) -> list[laspy.VLR]:
    return [*header.vlrs, *(header.evlrs or ())]


def _remove_records(header: laspy.LasHeader, *users: str) -> None:
    for records in (header.vlrs, header.evlrs or []):
        records[:] = [record for record in records if record.user_id not in users]


def _new_header(names: Container[str], crs: CoordinateSystem | None) -> laspy.LasHeader:
    """The point formats from 6 on have a finer scan angle, and must give their coordinate system as text."""
    is_old = "scan_angle_rank" in names and "scan_angle" not in names
    if crs and not crs.wkt:
        is_old = "scan_angle" not in names or not as_wkt(crs)
    plain, coloured = (1, 3) if is_old else (6, 8 if "nir" in names else 7)
    return laspy.LasHeader(version="1.4", point_format=coloured if all(name in names for name in COLOUR) else plain)


def _set_coordinate_system(header: laspy.LasHeader, crs: CoordinateSystem | None, lost: list[str]) -> None:
    needs_text = header.point_format.id >= 6
    if crs == coordinate_system(header) and not (needs_text and crs and crs.geotiff):
        header.global_encoding.wkt |= needs_text
        return
    _remove_records(header, _PROJECTION, "liblas")
    takes_text = header.version.minor >= 4
    records = {} if crs is None or needs_text or (takes_text and not crs.geotiff) else as_geotiff(crs)
    if crs and not records:
        if not (text := as_wkt(crs)):
            lost.append("the coordinate system (this point format takes no GeoTIFF keys, and they name no EPSG code)")
        else:
            records = {_WKT_RECORD: text.encode() + b"\0"}
            if not takes_text:
                lost.append(f"its LAS version, {header.version} (this coordinate system needs 1.4)")
                header.version = laspy.header.Version(1, 4)
    header.global_encoding.wkt = needs_text or _WKT_RECORD in records
    header.vlrs.extend(laspy.VLR(_PROJECTION, record, "", data) for record, data in records.items())


def _set_grid(header: laspy.LasHeader, points: np.ndarray, lost: list[str]) -> None:
    """LAS stores 32-bit steps from an offset. Take a thousandth, or the file's own step if that is finer.

    Heights do not coarsen the step along x and y, which may be in degrees.
    """
    low, high = finite_bounds(points)
    sides = high - low
    extents = np.array([sides[:2].max() or sides[2], sides[:2].max() or sides[2], sides.max()])
    extents[extents == 0] = 1
    usual = [min(1e-3, 10.0 ** math.floor(math.log10(extent * 1e-6))) for extent in extents]
    wanted = np.minimum(usual, np.abs(header.scales))
    needed = [10.0 ** math.ceil(math.log10(side / (2 * _MOST_STEPS))) if side else 0 for side in sides]
    scales = np.maximum(wanted, needed)
    if (coarser := scales > wanted).any():
        lost.append(f"detail finer than {scales[coarser].max():g}")
    # On its own offsets, a point that has not moved stays exactly where it was.
    fits = np.maximum(high - header.offsets, header.offsets - low) / scales < _MOST_STEPS
    middles = np.round((low + high) / 2 / (scales * 1e6)) * (scales * 1e6)
    header.scales, header.offsets = scales, np.where(fits, header.offsets, middles)
