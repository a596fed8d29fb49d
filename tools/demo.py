"""Publishes a segmenter and a face detector, runs them as devices would, and draws the result.

`./dev demo` provides the server, the files and the programs.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageOps

# What happens, and the cache folder of the device that it happens to.
STARTS = [
    ("First device: the server compiles", "first"),
    ("Second device of the same kind", "second"),
    ("First device, started again", "first"),
]
BACKDROP = (0, 150, 136)
OUTLINE = (255, 214, 0)
# The detector's input has so many pixels a side. Each of its grids has cells a side, and anchors in
# a cell.
DETECTOR_SIDE = 128
ANCHOR_GRIDS = ((16, 2), (8, 6))

# Left, top, right and bottom, as shares of the photograph.
Box = tuple[float, float, float, float]


def call(*command: str | Path) -> Any:
    result = subprocess.run([*command, "--json"], check=False, stdout=subprocess.PIPE)
    if result.returncode != 0:
        sys.exit(result.returncode)
    return json.loads(result.stdout)


def find_faces(folder: Path) -> list[Box]:
    """The best box of each face, from the detector's outputs."""
    anchors = [
        ((column + 0.5) / cells, (row + 0.5) / cells)
        for cells, each in ANCHOR_GRIDS
        for row, column, _ in np.ndindex(cells, cells, each)
    ]
    moves = np.load(folder / "output_0.npy")[0] / DETECTOR_SIDE
    logits = np.load(folder / "output_1.npy").ravel()
    faces: list[Box] = []
    for index in np.argsort(-logits)[: np.count_nonzero(logits > 0)]:
        x, y = moves[index, :2] + anchors[index]
        width, height = np.abs(moves[index, 2:4])
        if not any(left < x < right and top < y < bottom for left, top, right, bottom in faces):
            faces.append((x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    return faces


def draw(photo_path: Path, faces: list[Box], mask_path: Path, picture_path: Path) -> None:
    """The photograph with its faces, the mask, and the person before a plain backdrop."""
    photo = Image.open(photo_path).convert("RGB")
    ImageOps.exif_transpose(photo, in_place=True)
    photo.thumbnail((768, 768))
    mask = Image.open(mask_path).resize(photo.size, Image.Resampling.BILINEAR)
    cutout = Image.composite(photo, Image.new("RGB", photo.size, BACKDROP), mask)
    for box in faces:
        corners = [share * side for share, side in zip(box, photo.size * 2, strict=True)]
        ImageDraw.Draw(photo).rectangle(corners, outline=OUTLINE, width=3)
    picture = Image.new("RGB", (3 * photo.width, photo.height))
    for i, panel in enumerate([photo, mask, cutout]):
        picture.paste(panel, (i * photo.width, 0))
    picture_path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(picture_path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", required=True)
    for name in ("--scratch", "--model", "--detector", "--photo", "--picture"):
        parser.add_argument(name, type=Path, required=True)
    args = parser.parse_args()

    name = call("kiln-admin", "--server", args.server, "publish", args.model, "selfie")["name"]
    print(f"Published MediaPipe's {args.model.name} (Apache-2.0) as {name} on {args.server}.\n")
    print(f"{'':36}{'Plan from':14}{'Fetch':>10}{'Load':>10}{'First run':>11}", flush=True)
    for story, device in STARTS:
        report = call(
            *("kiln", "run", name, "--server", args.server, "--cache-dir", args.scratch / device),
            *("--input", args.photo, "--output-dir", args.scratch, "--png"),
        )
        figures = "{plan_source:14}{fetch_ms:7.1f} ms{load_ms:7.0f} ms{run_ms:8.0f} ms"
        print(f"{story:36}{figures.format(**report)}", flush=True)

    name = call("kiln-admin", "--server", args.server, "publish", args.detector, "faces")["name"]
    call(
        *("kiln", "run", name, "--server", args.server, "--cache-dir", args.scratch / "first"),
        *("--input", args.photo, "--mean", "0.5", "--std", "0.5"),
        *("--output-dir", args.scratch / "faces"),
    )
    faces = find_faces(args.scratch / "faces")
    print(f"\nMediaPipe's {args.detector.name}, published as {name}, found {len(faces)} face(s).")

    draw(args.photo, faces, args.scratch / "output_0.png", args.picture)
    print("\nLoad and First run are mostly the driver's compiler, whose cache these starts share.")
    print(f"Ran on {report['device']} ({report['backend']}). The picture is {args.picture}")


if __name__ == "__main__":
    main()
