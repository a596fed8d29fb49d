"""Publishes a segmentation model, runs it as devices would, and draws the result.

`./dev demo` provides the server, the files and the programs.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

# What happens, and the cache folder of the device that it happens to.
STARTS = [
    ("First device: the server compiles", "first"),
    ("Second device of the same kind", "second"),
    ("First device, started again", "first"),
]
BACKDROP = (0, 150, 136)


def call(*command: str | Path) -> Any:
    result = subprocess.run([*command, "--json"], check=False, stdout=subprocess.PIPE)
    if result.returncode != 0:
        sys.exit(result.returncode)
    return json.loads(result.stdout)


def draw(photo_path: Path, mask_path: Path, picture_path: Path) -> None:
    """The photograph, the model's mask, and the person before a plain backdrop."""
    photo = Image.open(photo_path).convert("RGB")
    ImageOps.exif_transpose(photo, in_place=True)
    photo.thumbnail((768, 768))
    mask = Image.open(mask_path).resize(photo.size, Image.Resampling.BILINEAR)
    cutout = Image.composite(photo, Image.new("RGB", photo.size, BACKDROP), mask)
    picture = Image.new("RGB", (3 * photo.width, photo.height))
    for i, panel in enumerate([photo, mask, cutout]):
        picture.paste(panel, (i * photo.width, 0))
    picture_path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(picture_path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", required=True)
    for name in ("--scratch", "--model", "--photo", "--picture"):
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

    draw(args.photo, args.scratch / "output_0.png", args.picture)
    print("\nLoad and First run are mostly the driver's compiler, whose cache these starts share.")
    print(f"Ran on {report['device']} ({report['backend']}). The picture is {args.picture}")


if __name__ == "__main__":
    main()
