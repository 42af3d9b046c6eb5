"""Keypoints on disk: the zoo's `.npz`, and the JSON files that mmpose writes."""

import json
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
import torch

from reid_zoo.data.body import JOINTS, MASK_SIZE, Body, from_pixels, in_pixels
from reid_zoo.files import StrPath, atomic, require_format
from reid_zoo.io.batches import sizes_of

FORMAT_VERSION = 1


class Keypoints(NamedTuple):
    body: Body
    estimator: str


def save_keypoints(
    file: StrPath, paths: Sequence[str], batches: Iterable[Body], estimator: str, *, overwrite: bool = False
) -> None:
    """Masks are nearly all of the file, so they are written as the batches come."""
    with atomic(file, overwrite=overwrite) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        skeletons = []
        with archive.open("mask.npy", "w", force_zip64=True) as masks:
            header = {"descr": "<f2", "fortran_order": False, "shape": (len(paths), *MASK_SIZE)}
            np.lib.format.write_array_header_1_0(masks, header)
            for batch in batches:
                masks.write(batch.mask.numpy().astype("<f2").tobytes())
                skeletons.append(batch._replace(mask=torch.empty(0, *MASK_SIZE)))
        body, sizes = Body.joined(skeletons), sizes_of(paths)
        arrays = {
            "format_version": FORMAT_VERSION,
            "estimator": estimator,
            "paths": paths,
            "sizes": sizes.numpy(),
            "joints": in_pixels(body.joints, sizes).numpy(),
            "confidence": body.confidence.numpy(),
            "yaw": body.yaw.numpy(),
        }
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.asarray(array))


def read_keypoints(source: StrPath, paths: Sequence[str]) -> Keypoints:
    """The keypoints of the images at `paths`, from an `.npz` file or from a folder of mmpose's predictions."""
    source = Path(source).expanduser()
    if not source.exists():
        raise FileNotFoundError(f"There are no keypoints at {source}. `reid-zoo keypoints` writes them.")
    return _from_mmpose(source, paths) if source.is_dir() else _from_npz(source, paths)


def likeliest_person(instances: Sequence[dict[str, Any]], size: torch.Tensor) -> Body:
    """Of the people that mmpose found in a crop of `size` (width, height), the one it is surest of."""
    body = Body.unknown(1)
    if not instances:
        return body
    best = max(instances, key=lambda instance: sum(instance["keypoint_scores"]))
    joints, scores = (torch.tensor([best[key]], dtype=torch.float32) for key in ("keypoints", "keypoint_scores"))
    # COCO-WholeBody (133) and Halpe (26, 136) begin with COCO's joints.
    if joints.shape[1:] != (scores.shape[1], 2) or scores.shape[1] not in (JOINTS, 26, 133, 136):
        raise ValueError(f"Expected COCO's {JOINTS} joints in 2D; got keypoints of shape {tuple(joints.shape[1:])}.")
    return _finite(body._replace(joints=from_pixels(joints[:, :JOINTS], size[None]), confidence=scores[:, :JOINTS]))


def _from_mmpose(folder: Path, paths: Sequence[str]) -> Keypoints:
    files = sorted(folder.rglob("[!.]*.json"))
    names = [str(file.with_name(file.name.removeprefix("results_"))) for file in files]  # as its demos name them
    bodies = []
    for row, size in zip(_matching_rows(paths, names, folder), sizes_of(paths), strict=True):
        try:
            saved = json.loads(files[row].read_bytes())
            bodies.append(likeliest_person(saved["instance_info"] if isinstance(saved, dict) else saved, size))
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(f"{files[row]} is not mmpose's prediction for one image: {error}") from error
    return Keypoints(Body.joined(bodies), "mmpose")


def _from_npz(file: Path, paths: Sequence[str]) -> Keypoints:
    try:
        with np.load(file) as saved:
            version, estimator, names = int(saved["format_version"]), str(saved["estimator"]), saved["paths"].tolist()
            joints, *others = (torch.from_numpy(saved[part]).float() for part in Body._fields)
            body = Body(from_pixels(joints, torch.from_numpy(saved["sizes"])), *others)
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{file} is neither a file of `reid-zoo keypoints` nor a folder of mmpose's JSON.") from error
    require_format(file, version, FORMAT_VERSION)
    return Keypoints(_finite(body.rows(_matching_rows(paths, names, file))), estimator)


def _finite(body: Body) -> Body:
    confidence = body.confidence.nan_to_num().clamp(0, 1) * body.joints.isfinite().all(dim=2)
    return body._replace(joints=body.joints.nan_to_num(0, 0, 0).clamp(-2, 2), confidence=confidence)


def _matching_rows(paths: Sequence[str], names: Sequence[str], source: Path) -> list[int]:
    """For each path, the name that shares its longest ending, so that images and keypoints can both be moved."""
    rows_by_ending = defaultdict(list)
    for row, name in enumerate(names):
        for ending in _endings(name):
            rows_by_ending[ending].append(row)
    found = [next((rows_by_ending[e] for e in _endings(path) if e in rows_by_ending), []) for path in paths]
    uses = Counter(rows[0] for rows in found if rows)
    for path, rows in zip(paths, found, strict=True):
        if not rows:
            raise ValueError(f"{source} has no keypoints for {path}.")
        if len(rows) > 1 or uses[rows[0]] > 1:
            raise ValueError(f"Several images share the name of {path}. Lay out {source} in the images' folders.")
    return [rows[0] for rows in found]


def _endings(path: str) -> list[tuple[str, ...]]:
    parts = PureWindowsPath(path).with_suffix("").parts  # it splits at both kinds of slash
    return [parts[start:] for start in range(len(parts))]
