"""The figures as one HTML page that needs no network, with each set's better results shaded darker."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from foldreg.benchmarks.pairwise.plugins import TRUTH
from foldreg.benchmarks.pairwise.report import OVERLAP_BANDS, describe_set, in_order
from foldreg.benchmarks.summary import Figures
from foldreg.io.atomic import atomic_write

_STYLE = """
body { font: 15px system-ui, sans-serif; margin: 2em; color: #111; background: #fff; print-color-adjust: exact }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .4em .7em; border: 1px solid #fff; text-align: right }
th:first-child { text-align: left; min-width: 21em }
thead th { border-bottom: 2px solid #111; min-width: 5.5em; max-width: 12em; overflow-wrap: anywhere }
h2 { font-size: 1.1em; margin: 1.8em 0 .3em }
small { display: block; font-weight: normal; color: #555 }
"""
# For each figure: its title, its format, and 1 where more is better.
_FIGURES = {
    "registered": ("Registered pairs", "d", 1),
    "right_before_gicp": ("Coarse poses within 5 mr before GICP", "d", 1),
    "coarse_rmse": ("RMSE of the coarse pose over registered pairs, in mr", ".2f", -1),
    "cpu_seconds": ("CPU seconds a pair", ".3f", -1),
    "wall_seconds": ("Wall seconds a pair", ".3f", -1),
    "crashes": ("Crashes and time-outs", "d", -1),
}


def write_page(path: Path, sets: Figures, random_motion: bool) -> None:
    methods = in_order(method for figures in sets.values() for method in figures["methods"])
    tables: list[str] = []
    for field, (title, form, sign) in _FIGURES.items():
        values = {name: [own["methods"].get(method, {}).get(field) for method in methods] for name, own in sets.items()}
        if sign < 0 and TRUTH in methods:  # it has no error and takes no time
            for row in values.values():
                row[methods.index(TRUTH)] = None
        if field != "crashes" or any(any(row) for row in values.values()):
            rows = [
                _row(name, "" if tables else describe_set(sets[name]), row, form, sign) for name, row in values.items()
            ]
            tables.append(_table(title, "Set", methods, rows))
    tables.insert(1, _overlap_table(sets, methods))
    views = "each moved at random" if random_motion else "as stored"
    page = (
        f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>Pairwise benchmark</title>'
        f"<style>{_STYLE}</style>"
        f"<h1>Pairwise benchmark</h1><p>Every pair of views, {views}. A pair is registered within an RMSE of 5 mesh "
        f"resolutions (mr). In each row, darker is better.</p>\n{''.join(tables)}</html>\n"
    )
    with atomic_write(path, overwrite=True) as temporary:
        temporary.write_text(page, "utf-8", "replace")


def _overlap_table(sets: Figures, methods: Sequence[str]) -> str:
    """Over all the sets, for the methods that ran on them all."""
    rows = []
    for band in OVERLAP_BANDS:
        counts = {
            method: [own["methods"][method]["by_overlap"][band] for own in sets.values()]
            for method in methods
            if all(method in own["methods"] for own in sets.values())
        }
        if pairs := sum(count["pairs"] for count in next(iter(counts.values()), [])):
            shares = {method: 100 * sum(count["registered"] for count in own) / pairs for method, own in counts.items()}
            rows.append(_row(f"{band} %", f"{pairs} pairs", [shares.get(method) for method in methods], ".1f", 1))
    return _table("Recall by overlap, in %", "Overlap", methods, rows)


def _table(title: str, corner: str, methods: Sequence[str], rows: Sequence[str]) -> str:
    header = "".join(f'<th scope="col">{escape(name)}</th>' for name in (corner, *methods))
    return f"<h2>{title}</h2><table><thead><tr>{header}</tr></thead><tbody>\n{''.join(rows)}</tbody></table>\n"


def _row(name: str, remark: str, values: Sequence[float | None], form: str, sign: int) -> str:
    # Shades go by rank, since one slow method would leave all the others alike.
    ranks = sorted({sign * float(format(value, form)) for value in values if value is not None})
    cells = []
    for value in values:
        if value is None:
            cells.append("<td>-</td>")
            continue
        merit = ranks.index(sign * float(format(value, form))) / (len(ranks) - 1) if len(ranks) > 1 else 0.0
        colours = f"background: hsl(212 55% {95 - 65 * merit:.0f}%); color: {'#fff' if merit > 0.7 else '#000'}"
        cells.append(f'<td style="{colours}">{value:{form}}</td>')
    return f'<tr><th scope="row">{escape(name)}<small>{escape(remark)}</small></th>{"".join(cells)}</tr>\n'
