"""Time, speed and memory of the default recipes on the standard sequences. Run it on an idle machine."""

import argparse
import json
import timeit
from pathlib import Path
from typing import Any

import pydicom

from scripts.phantoms import BREAST, CARDIAC, run_bundle

from .measuring import command, save

SEQUENCES = {
    CARDIAC: ("cardiac/siemens-1", "cardiac/philips-2", "cardiac/acdc"),
    BREAST: ("mammo/rsna-49", "mammo/cdd-cesm", "mammo/rsna-pale"),
}


def sequence(bundle: str, data: Path, work: Path) -> dict[str, Any]:
    """A step that is already done is not run again, and keeps its figures."""
    figures, start = {}, {"from_scratch": "True"}
    for site in SEQUENCES[bundle]:
        output = work / site
        if not (record := output / "measured.json").exists():
            measured = command(bundle, "train", output, dataset_dir=data / site, **start)
            (trainer,) = json.loads((output / "training.json").read_bytes())["trainers"].values()
            record.write_text(json.dumps({**measured, "images_per_second": round(trainer["images_per_second"])}))
        figures[site], start = json.loads(record.read_bytes()), {"model_dir": str(output / "models")}
    return figures


def grading(file: Path, model: Path, work: Path) -> dict[str, float]:
    """Decoding alone, against the whole inference workflow in a process that has imported its libraries."""

    def grade() -> None:
        run_bundle(BREAST, "inference", dataset_dir=file, model_dir=model, output_dir=work)

    def decode() -> None:
        pydicom.pixels.pixel_array(file)

    warm = {
        f"{step.__name__}_seconds": round(min(timeit.repeat(step, number=1, repeat=3)), 2) for step in (decode, grade)
    }
    return {**warm, "command_seconds": command(BREAST, "inference", work, dataset_dir=file, model_dir=model)["seconds"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    figures = {bundle: sequence(bundle, arguments.data, arguments.work) for bundle in SEQUENCES}
    model, files = arguments.work / SEQUENCES[BREAST][-1], sorted(arguments.data.glob("formats/rsna-dicom/*/*.dcm"))
    figures["grading"] = {file.parent.name: grading(file, model, arguments.work / "graded") for file in files}
    save("resources", figures)


if __name__ == "__main__":
    main()
