"""Telling when two clouds are probably in different units."""

import math

from foldreg.scan import Scan

_UNITS = {
    1000.0: ("millimetres", "metres"),
    100.0: ("centimetres", "metres"),
    1 / 0.0254: ("inches", "metres"),
    25.4: ("millimetres", "inches"),
    10.0: ("millimetres", "centimetres"),
    1 / 0.3048: ("feet", "metres"),
}
_LEAST_RATIO = 2.7  # two scans of one thing often differ by less than this
_SLACK = 3.2


def unit_hint(source: Scan, target: Scan, source_scale: float) -> str:
    """A sentence to add to a failure where the clouds' sizes differ by about a unit factor; otherwise empty."""
    ratio = math.sqrt(source.coverage.area / target.coverage.area)
    larger = max(ratio, 1 / ratio)
    factor = min(_UNITS, key=lambda factor: abs(math.log(larger / factor)))
    if not _LEAST_RATIO < larger < _SLACK * factor:
        return ""
    source_unit, target_unit = _UNITS[factor][:: 1 if ratio > 1 else -1]
    scale = source_scale * (1 / factor if ratio > 1 else factor)
    which, rounded = "source" if ratio > 1 else "target", float(f"{larger:.2g}")
    return (
        f" The {which} is about {rounded:g} times the other's size: if the source is in "
        f"{source_unit} and the target in {target_unit}, pass --source-scale {scale:g} (source_scale in Python)."
    )
