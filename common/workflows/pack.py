"""A bundle as a zip that runs by itself: its configs, a model, and this package under a name of its own."""

import json
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from .. import command_line, log
from ..errors import InputError
from ..folder.components import Config
from ..folder.lineage import Lineage
from ..folder.model_folder import FEATURE_MOMENTS, LINEAGE, FolderBuilder, ModelFolder
from ..folder.output import claimed
from ..io.files import checksum, files_under
from ..io.results import require_replaceable, write_result, writing
from ..reports.export import markdown
from ..reports.training import lineage_table
from ..shipped import PACKAGE, SHARED_CONFIGS
from ..task import Task

_METADATA, _CARD = "configs/metadata.json", "docs/README.md"
_NOT_PACKED = ("bundles", "label_app", "__main__.py")


def pack(
    task: Task, bundle_root: str, model_dir: str | None, name: str | None, version: str | None, output_dir: str | None
) -> Path:
    """The model, the name and the version are the bundle's own where they are None."""
    root = Path(bundle_root).resolve()
    texts = {
        path.relative_to(root).as_posix(): path.read_text(encoding="utf-8")
        for path in [*files_under(root / "configs"), *files_under(root / "docs"), *root.glob("LICENSE")]
    }
    configs = {path: json.loads(text) for path, text in texts.items() if re.fullmatch(r"configs/\w+\.json", path)}
    metadata = configs[_METADATA]
    name, version = str(name or root.name), str(version or metadata["version"])
    if not (re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII) and re.fullmatch(r"[0-9]+\.[0-9]+\.[0-9]+", version)):
        raise InputError(f"{name} {version}: use a bundle_name like heart-north and a bundle_version like 1.0.0.")
    metadata["version"] = version
    package = re.sub(r"\W", "_", f"{name}_v{version}")
    metadata["changelog"].setdefault(version, "Packed with the model that its card describes")

    scratch = tempfile.TemporaryDirectory()
    own = ModelFolder(root) if (root / "models" / LINEAGE).is_file() else None
    folder = task.open(model_dir) if model_dir else own
    if folder and (not own or folder.lineage.hash != own.lineage.hash):
        folder = _without_moments(task, folder, Path(scratch.name))
        _fit_configs(task, configs, folder)
        texts[_CARD] = _with_weights(texts[_CARD], folder.lineage)
    texts[_CARD] = _without_links(texts[_CARD])
    old_name = re.compile(rf"(?<=bundles/){re.escape(root.name)}(?![\w-])")
    texts = {path: old_name.sub(name, text) for path, text in texts.items()}
    for config in configs.values():
        if "initialize" in config and command_line.FIND_PACKAGE not in config["initialize"]:
            config["initialize"].insert(0, command_line.FIND_PACKAGE)
    texts |= {path: json.dumps(config, indent=4) + "\n" for path, config in configs.items()}

    mention = re.compile(rf"""(?:(?<=")|(?<=_target_: )){PACKAGE.name}(?=\.\w)|(?<=qualname=){PACKAGE.name}""")
    texts |= {f"{package}/configs/{p.name}": p.read_text(encoding="utf-8") for p in SHARED_CONFIGS.glob("*.yaml")}
    files = {path: (mention.sub(package, t) if "configs/" in path else t).encode() for path, t in texts.items()}
    files |= {f"{package}/{path}": (PACKAGE / path).read_bytes() for path in _source_files()}
    if folder:
        files |= {f"models/{name}": content for name, content in folder.contents().items()}
    scratch.cleanup()
    with claimed(output_dir, model_dir) as output:
        return _write(output / f"{name}_v{version}.zip", {f"{name}/{path}": content for path, content in files.items()})


def _without_moments(task: Task, folder: ModelFolder, scratch: Path) -> ModelFolder:
    if FEATURE_MOMENTS not in folder.lineage.files:
        return folder
    log.warning("%s shows who was trained on, and is left out. The packed model has another hash.", FEATURE_MOMENTS)
    draft = FolderBuilder(folder.lineage.model, task.classes, folder.lineage.components, folder)
    draft.close(site=folder.lineage.steps[-1].site, trained="nothing", method="packed")
    draft.write(scratch / "models")
    return ModelFolder(scratch)


def _fit_configs(task: Task, configs: Mapping[str, Config], folder: ModelFolder) -> None:
    """MONAI's own tools build what the config says, and pass over any weight that does not fit."""
    stored = folder.lineage.components
    if custom := [role for role, component in stored.items() if component.custom]:
        raise InputError(f"{folder.path} has a custom {custom[0]}, whose code a zip cannot carry. Send the folder.")
    roles = {key: role for key, role in task.described.items() if role in stored}
    fitted = {key: task.registry.configured(stored[role], folder.path) for key, role in roles.items()}
    for path, config in configs.items():
        # Where `train` has another kind of network for some methods, or leaves it to the data, it keeps that.
        network = config.get("network_def", {})
        same_kind = network.get("_target_") == fitted["network_def"]["_target_"]
        if path == "configs/inference.json" or (same_kind and None not in network.values()):
            config |= {key: component for key, component in fitted.items() if key in config}
    metadata, preprocessing = configs[_METADATA], task.build(folder, "preprocessing")
    metadata["data_source"] = "The sites that the model card lists"
    for tensor in (tensor for side in metadata["network_data_format"].values() for tensor in side.values()):
        tensor["spatial_shape"] = list(task.patch(preprocessing)) if tensor["spatial_shape"] else []
    found = {"inputs": task.channels(preprocessing), "outputs": () if type(task).classes else task.classes}
    for side, channels in found.items():
        for tensor in metadata["network_data_format"][side].values() if channels else ():
            tensor |= {"num_channels": len(channels), "channel_def": dict(enumerate(channels))}


def _source_files() -> list[str]:
    found = (p.relative_to(PACKAGE) for p in files_under(PACKAGE) if p.suffix in (".py", ".html", ".safetensors"))
    return [path.as_posix() for path in found if path.parts[0] not in _NOT_PACKED]


def _write(path: Path, files: Mapping[str, bytes]) -> Path:
    if path.exists():
        raise InputError(f"{path} already exists, and is never overwritten. Raise bundle_version, or move it away.")
    require_replaceable(path.with_name(f"{path.name}.sha256"))
    with writing(path) as partial, ZipFile(partial, "w") as archive:
        for name, content in sorted(files.items()):
            entry = ZipInfo(name)  # without a date, so the same files give the same zip
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, ZIP_DEFLATED)
    write_checksum(path)
    log.info("Packed: %s", path)
    return path


def write_checksum(path: Path) -> None:
    """In the form that `sha256sum --check` reads."""
    write_result(path.with_name(f"{path.name}.sha256"), f"{checksum(path)}  {path.name}\n".encode())


def _with_weights(card: str, lineage: Lineage) -> str:
    """`card`, with its section on the weights rewritten for another model. The old one's scores must not stay."""
    terms = [["Terms of the weights"], *([terms] for terms in lineage.licenses or ["None stated; ask the publisher."])]
    named = f"`models/` holds model `{lineage.hash}`. Its publisher has its scores."
    parts = [named, markdown(lineage_table(lineage)), markdown(terms)]
    section = "\n\n".join(["## Weights", *parts, ""])
    return re.sub(r"(?ms)^## Weights\n.*?(?=^## )", lambda _: section, card)


def _without_links(card: str) -> str:
    """The manual is not in the zip."""
    return re.sub(r"\[([^\]]+)\]\(\.\./[^)]*\)", r"\1", card)
