"""Filling in each `null` that the bundle's configs leave to the plan."""

import math
from dataclasses import asdict

from monai.bundle import ConfigParser

from ....errors import InputError
from ....folder.components import Config, as_json
from ..plan import Plan
from .budget import Budget, halvings
from .planner import first_plan, site_classes, still_one_piece


def _arguments(parser: ConfigParser, key: str) -> Config:
    """Those that are set."""
    parser.parse(reset=True)
    found = {name: parser.get_parsed_content(f"{key}::{name}") for name in parser[key] if name != "_target_"}
    return {name: value for name, value in found.items() if value is not None}


def fill_plan(parser: ConfigParser, from_data: bool, inherited: bool) -> list[str]:
    """With neither, the config describes an example, which MONAI's tools can still inspect."""
    config, given, reasons = parser.get(), _arguments(parser, "preprocessing"), list[str]()
    if unknown := given.keys() - asdict(Plan()).keys():
        raise InputError(f"preprocessing has no {unknown.pop()}. Use {', '.join(asdict(Plan()))}.")
    if isinstance(given.get("spacing"), int | float):
        given["spacing"] = [given["spacing"]] * 2
    if from_data and inherited:
        site, names = parser.get_parsed_content("site"), config["task"]["classes"]
        given["one_piece"], reasons = still_one_piece(site, names, Plan(**given))
    elif from_data:
        classes = site_classes(site := parser.get_parsed_content("site"))
        choices = first_plan(site, classes, given, Budget.of(config["gpu_memory"]))
        config["task"]["classes"], given = list(classes), choices.fields
        shown = ", ".join(f"{name} ({value})" for name, value in list(classes.items())[1:])
        reasons = [f"The classes and their label values: {shown}.", *choices.reasons]
    elif not inherited:
        given = {}
    config["preprocessing"] |= as_json(asdict(Plan(**given)))
    return reasons


def fill_network(parser: ConfigParser) -> list[str]:
    """And the batch and the length of an epoch, which depend on it."""
    config, plan = parser.get(), Plan(**_arguments(parser, "preprocessing"))
    budget, network, reasons = Budget.of(config["gpu_memory"]), config["network_def"], []
    own = _arguments(parser, "network_def") if network["_target_"].endswith("PlannedUNet") else {}
    strides = own.get("strides") or halvings(plan, len(own["widths"]) - 1 if "widths" in own else None)
    widths = own.get("widths") or budget.widths(len(strides) + 1)
    if any(len(stride) != plan.dimensions for stride in strides) or any(
        side % math.prod(steps) for side, *steps in zip(plan.patch, *strides, strict=True)
    ):
        raise InputError(f"network_def#strides {strides} do not divide the patch {plan.patch}. Change one of them.")
    if own:
        network |= {"in_channels": plan.in_channels, "strides": strides, "widths": widths}
    if own and "widths" not in own:
        reasons.append(f"A U-Net with the widths {widths}, as deep as the patch allows.")
    config["batch_size"] = config["batch_size"] or budget.batch_size(plan)
    if config["steps_per_epoch"] is None:
        parser.parse(reset=True)
        batch_size = parser.get_parsed_content("batch_size")
        config["steps_per_epoch"] = steps = budget.steps_per_epoch(plan, batch_size, widths, strides)
        reasons += [f"Epochs of {steps} steps with {batch_size} patches each, to fit the budget."] * bool(reasons)
    return reasons
