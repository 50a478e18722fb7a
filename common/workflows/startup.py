"""What every config's `initialize` runs: it completes the config, checks it, and fits it to the model folder."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from monai.bundle import ConfigParser, ConfigWorkflow

from .. import command_line
from ..engine.hardware import default_device
from ..errors import InputError
from ..folder.components import Config, Registry, as_json, is_plain
from ..folder.lineage import Component
from ..folder.model_folder import LINEAGE, ModelFolder, locate
from ..io.files import digest_of
from ..task import Task
from . import settings
from .bundle import Bundle, Invocation, as_text
from .method_choice import choose_methods, ignored_keys

# The data and the parent count by their content instead, so a run can resume after its folders have moved.
WITHOUT_EFFECT_ON_WEIGHTS = (
    *("_meta_", "bundle_root", "dataset_dir", "model_dir", "output_dir"),
    *("from_scratch", "checkpoint_seconds", "device", "memory_gigabytes", "backbone", "strict_keys"),
)
_RECIPE_COMPONENTS = ("geometry", "appearance", "loss", "optimizer", "lr_scheduler")


@dataclass(frozen=True)
class StepRecord:
    """What the lineage will say of the settings. `settings` is a hash of them all."""

    components: dict[str, Component]
    fallback: str | None = None
    plan: Sequence[str] = ()
    """What the task chose from the data, for the report."""
    method: str = ""
    seed: int = 0
    recipe: Config = field(default_factory=dict)
    settings: str = ""


def start(workflow: str) -> None:
    """`workflow` is the config file's name."""
    typed, running = command_line.activate(), command_line.running_workflow(ConfigWorkflow)
    parser, bundle = running.parser, Bundle(running.config_root_path.parent)
    config: Config = parser.get()
    root = config.get("bundle_root") or str(bundle.root)
    if workflow not in bundle.workflows:
        bundle = Bundle(Path(str(root)))
    config |= bundle.complete(config) | {"bundle_root": root}
    defaults = bundle.workflows.get(workflow) or deepcopy(config)
    # A preset serves every workflow, so a key of any of them is known.
    known = {key: value for each in (*bundle.workflows.values(), defaults) for key, value in each.items()}
    settings.refuse_unknown_keys(config, known)
    config |= settings.cleaned(config, known, typed)
    parser.parse(reset=True)
    if "invocation" in config:
        written = deepcopy({key: value for key, value in config.items() if key not in ("_meta_", "invocation")})
        changed = {k: v for k, v in written.items() if k not in defaults or as_text(v) != as_text(defaults[k])}
        config["invocation"] = Invocation(Bundle(Path(root)), written, changed)
    config |= {"device": config["device"] or default_device()} if "device" in config else {}

    task: Task = parser.get_parsed_content("task")
    model_dir = parser.get_parsed_content("model_dir")
    keys = {key: role for key, role in task.described.items() if key in defaults}
    if (
        workflow == "train"
        and not (model_dir or config["from_scratch"])
        and all(config[k] == defaults[k] for k in keys)
    ):
        # Such a config cannot run. It is the one whose network `monai.bundle.load` fills from the bundle's model.
        model_dir = Path(root, "models")
    if (parent := _readable(task, model_dir)) and parent.lineage.classes and not task.classes:
        config["task"]["classes"] = parent.lineage.classes
    for key, role in keys.items():
        # A second model has keys such as segmenter_def and segmenter_dir.
        own_dir = f"{key.partition('_')[0]}_dir"
        folder = _readable(task, parser.get_parsed_content(own_dir)) if own_dir in defaults else parent
        config[key] = task.registry.supplied_to(config[key]) | config[key]
        if folder and role in folder.lineage.components:
            config[key] = _as_in_folder(task.registry, folder, role, parser, key, defaults[key])
    plan = task.plan(workflow, parser, parent)
    if "record" in config:
        methods, fallback = choose_methods(task, config, defaults, parent) if workflow == "train" else ([], None)
        record = StepRecord(
            {role: _described(task.registry, parser, key) for key, role in keys.items()}, fallback, plan
        )
        config["record"] = _with_recipe(record, parser, defaults, methods) if workflow == "train" else record
    parser.parse(reset=True)


def _readable(task: Task, model_dir: str | Path | None) -> ModelFolder | None:
    """The run says what is wrong with any other; a config without a model can still be inspected."""
    folder = ModelFolder(model_dir) if model_dir is not None and (locate(model_dir) / LINEAGE).is_file() else None
    return folder if folder and task.takes(folder) else None


def _described(registry: Registry, parser: ConfigParser, key: str) -> Component:
    parser.parse(reset=True)
    return registry.describe({name: parser.get_parsed_content(f"{key}::{name}") for name in parser[key]})


def _as_in_folder(
    registry: Registry, folder: ModelFolder, role: str, parser: ConfigParser, key: str, default: Config
) -> Config:
    """The folder's architecture or preprocessing, in place of the bundle's default. Any other choice is refused."""
    own, stored = parser[key], folder.lineage.components[role]
    if stored.custom:
        if own["_target_"] != stored.custom:
            raise InputError(
                f"{folder.path} was trained with the custom {role} {stored.custom}. A model folder cannot "
                f"import code: if you trust that class, name it in {key} in your own config."
            )
        return own
    component = registry.configured(stored, folder.path / LINEAGE)
    if own != default:
        mine, theirs = _described(registry, parser, key), registry.describe(component)
        for described in (mine, theirs):
            described.arguments.pop("sites", None)  # it counts what the folder holds, and is nobody's choice
        changed = [name for name, value in own.items() if value != default.get(name)]
        given_whole = "_target_" in changed or default.keys() - own.keys()
        if mine != theirs and (given_whole or any(mine.arguments.get(n) != theirs.arguments.get(n) for n in changed)):
            raise InputError(
                f"{key} conflicts with {folder.path}, which was trained with {stored.name} {stored.arguments}. "
                "Drop the preset or override: the folder describes itself."
            )
    return component


def _with_recipe(record: StepRecord, parser: ConfigParser, defaults: Config, methods: Sequence[str]) -> StepRecord:
    ignored, recipe = ignored_keys(config := parser.get(), defaults, methods), {}
    for key, value in config.items():
        if key in (*ignored, "seed", *WITHOUT_EFFECT_ON_WEIGHTS):
            continue
        value = parser.get_parsed_content(key) if key.endswith("epochs") else value
        if value is not None and value != [] and is_plain(value):
            recipe[key] = value
        elif key in _RECIPE_COMPONENTS and isinstance(value, dict):
            plain = {name: argument for name, argument in value.items() if is_plain(argument)}
            recipe[key] = {"name": value["_target_"].rsplit(".", 1)[-1], **plain}
    decisive = {key: value for key, value in config.items() if key not in ("record", *WITHOUT_EFFECT_ON_WEIGHTS)}
    torch.manual_seed(seed := parser.get_parsed_content("seed"))  # before any network is made
    method = "+".join(methods) or "finetune"
    return replace(record, method=method, seed=seed, recipe=as_json(recipe), settings=digest_of(decisive))
