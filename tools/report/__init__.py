"""What a layout costs, found without data, and pictures of layouts."""

from ._costs import Finding, RankCosts, Share
from ._picture import Picture, visualize
from ._report import Report, dry_run
from ._timing import Estimate, Hardware

__all__ = [
    "Estimate",
    "Finding",
    "Hardware",
    "Picture",
    "RankCosts",
    "Report",
    "Share",
    "dry_run",
    "visualize",
]
