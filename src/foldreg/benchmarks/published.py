"""Figures as Deng, Birdal and Ilic published them (ECCV 2018), measured on their own, denser fragments."""

from collections.abc import Sequence
from statistics import fmean

SCENES = {
    "redkitchen": "Kitchen",
    "home_at": "Home 1",
    "home_md": "Home 2",
    "hotel_uc": "Hotel 1",
    "maryland_hotel1": "Hotel 2",
    "maryland_hotel3": "Hotel 3",
    "studyroom": "Study",
    "lab_hj": "MIT Lab",
}
"""A word in each scene's folder name, and what the paper calls the scene."""

# Recall in % for each scene, then the mean on the rotated benchmark.
_RECALL = {
    "spin-images": (19.37, 39.74, 36.54, 18.14, 20.19, 31.48, 5.48, 10.39, 22.65),
    "shot": (17.79, 37.18, 33.65, 20.80, 22.12, 38.89, 7.19, 12.99, 23.37),
    "fpfh": (30.63, 58.33, 46.63, 26.11, 32.69, 50.00, 15.41, 27.27, 36.40),
    "3dmatch": (57.51, 73.72, 70.67, 57.08, 44.23, 62.96, 56.16, 54.55, 1.13),
    "cgf": (46.05, 61.54, 56.25, 44.69, 38.46, 59.26, 40.75, 35.06, 49.87),
    "ppfnet": (89.72, 55.77, 59.13, 57.96, 57.69, 61.11, 53.42, 63.64, 0.26),
    "foldingnet": (59.49, 71.79, 60.58, 65.49, 42.31, 61.11, 71.23, 58.44, 2.33),
    "ppf-foldnet": (73.52, 75.64, 62.50, 65.93, 60.58, 88.89, 57.53, 59.74, 68.65),
    "ppf-foldnet-5k": (78.66, 76.28, 61.54, 68.14, 71.15, 94.44, 61.99, 62.34, 73.11),
}

PAIR_FEATURE_RECALL = {"paper": 46.3, "ppfh": 43.6, "bobkov": 48.3}
SECONDS = {"ppf-foldnet": 4.0, "fpfh": 31.7}  # for one fragment, the first on a GPU


def scene_title(folder_name: str) -> str:
    return next((title for word, title in SCENES.items() if word in folder_name), folder_name)


def plain_recall(method: str, titles: Sequence[str]) -> float | None:
    """The mean over the scenes with these titles, if the paper has them and the method."""
    by_title = dict(zip(SCENES.values(), _RECALL.get(method, ()), strict=False))
    return fmean(by_title[title] for title in titles) if by_title.keys() >= set(titles) else None


def rotated_recall(method: str, titles: Sequence[str]) -> float | None:
    """Only the mean over all eight scenes is known."""
    return _RECALL[method][-1] if method in _RECALL and set(titles) == set(SCENES.values()) else None
