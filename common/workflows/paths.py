"""Where a workflow may write, and which folder it continues from."""

from pathlib import Path

from ..data.sites import Site
from ..errors import InputError
from ..state.folder import ModelFolder, locate


def output_folder(output_dir: str | None, model_dir: str | None = None) -> Path:
    if not output_dir:
        raise InputError("output_dir is not set. Pass --output_dir with a folder for the results.")
    output = Path(output_dir).expanduser()
    if model_dir and output.resolve().is_relative_to(locate(model_dir).resolve()):
        raise InputError(f"output_dir {output} is inside model_dir, which is never written to. Choose another.")
    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"output_dir {output} cannot be made ({error.strerror}). Choose another.") from error
    return output


def apart_from_inputs(output: Path, site: Site) -> Path:
    if any(output.resolve() == part.root.resolve() for part in site.parts):
        raise InputError(f"output_dir {output} is the input folder, which is never changed. Choose another.")
    return output


def new_site_folder(output_dir: str | None, site: Site) -> Path:
    output = apart_from_inputs(output_folder(output_dir), site)
    if (output / "cases.csv").exists() or any(output.glob("*/*/*_gt.nii.gz")):
        raise InputError(f"{output} already holds a site, which may have been corrected. Choose another output_dir.")
    return output


def parent_folder(model_dir: str | None, from_scratch: bool) -> ModelFolder | None:
    """Training must be told which it is, so that a forgotten flag never loses a site."""
    if model_dir and from_scratch:
        raise InputError("Both model_dir and from_scratch are set. Keep one: continue that model, or start anew.")
    if not model_dir and not from_scratch:
        raise InputError("Pass --model_dir FOLDER to continue a model, or --from_scratch True to start a new one.")
    return ModelFolder(model_dir) if model_dir else None


def new_model_path(output: Path) -> Path:
    path = output / "models"
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists, and a model is never overwritten. Choose another output_dir.")
    return path
