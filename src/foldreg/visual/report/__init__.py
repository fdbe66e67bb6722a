"""One offline HTML file that shows a result: the scans before and after, their distances, and the verdict."""

from foldreg.visual.report.alignment import write_alignment_report
from foldreg.visual.report.comparison import write_comparison_report
from foldreg.visual.report.copies import write_copies_report
from foldreg.visual.report.page import check_report_path
from foldreg.visual.report.pair import write_pair_report

__all__ = [
    "check_report_path",
    "write_alignment_report",
    "write_comparison_report",
    "write_copies_report",
    "write_pair_report",
]
