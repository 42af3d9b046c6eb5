"""`reid-zoo cache`."""

import shutil

from reid_zoo.files import cache_folder

CONTENTS = (
    "decoded",
    "detections",
    "synthetic-*",
    ".partial-*",
)  # the folder itself may be one that other programs use too


def cache(clear: bool) -> None:
    folders = [entry for pattern in CONTENTS for entry in cache_folder().glob(pattern) if entry.is_dir()]
    size = sum(file.stat().st_size for folder in folders for file in folder.rglob("*") if file.is_file())
    for folder in folders if clear else ():
        shutil.rmtree(folder)
    print(
        f"{cache_folder()} {'is rid of' if clear else 'holds'} {size / 1e6:,.1f} MB of pictures, keypoints and boxes."
    )
