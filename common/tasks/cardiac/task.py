"""The cardiac task."""

from typing import ClassVar

import numpy as np
import torch
from torch import nn

from ...errors import InputError
from ...io.site_check import SiteCheck
from ...io.sites import ListedSite, Site
from ..segmentation.task import Segmentation, segmentation_registry
from .inferer import HeartInferer
from .preprocessing import CardiacPreprocessing
from .reading.deliveries import CardiacSite
from .reading.inputs import CardiacInputs
from .reading.label_order import STRUCTURES, LabelOrder, structures_in
from .reading.scans import LabelledScans, LabelMaps, drawn_in, frame_of, phase_of, read_image, stored_label
from .reading.short_axis import ShortAxis
from .scorer import CardiacScorer
from .writer import CardiacWriter


class Cardiac(Segmentation):
    classes = ("background", "LV cavity", "myocardium", "RV cavity")
    registry = segmentation_registry(CardiacPreprocessing)
    site, labelled, inputs = CardiacSite, LabelledScans, CardiacInputs
    inferer, scorer, writer = HeartInferer, CardiacScorer, CardiacWriter
    gain_titles: ClassVar = {**Segmentation.gain_titles, "lv_ef_error": "LV ejection fraction error (points)"}

    def check(self, site: Site, found: SiteCheck, preprocessing: object) -> None:
        grids, sound = [], []
        for case in site.cases:
            volume = None
            with found.noting():
                volume = ShortAxis.open(case.path("image"))
                shape = read_image(volume, frame_of(case, volume)).shape
                grids.append([shape[1], *volume.spacing[:2]])
                found.notes += [*volume.notes, *volume.flags, *volume.faults]
            with found.noting():
                structures_in(case.row)
                label = stored_label(case)
                sound.append(case)
                if volume:
                    label.grid.require_grid_of(volume)
        if grids:
            titles = ("Slices", "Slice spacing (mm)", "Pixel size (mm)")
            for title, low, high in zip(titles, np.min(grids, 0), np.max(grids, 0), strict=True):
                found.summary.append((title, f"{low:.3g} to {high:.3g}"))
        found.count("Phases", [phase_of(case) or "other" for case in site.cases])
        readable = ListedSite(site.dataset_dir, label_map=site.label_map, listed=sound, complain=found.add)
        labels = LabelMaps(readable, "all")
        drawn = []
        with found.noting():
            found.summary.append(("Label order", "; ".join(dict.fromkeys(map(str, labels.orders.values())))))
            for case in sound:
                with found.noting():
                    drawn.append(" ".join(drawn_in(labels.read(case)[1])))
        found.count("Structures drawn", drawn)

    @torch.no_grad()
    def adopt(self, network: nn.Module, label_map: object) -> None:
        if not label_map:
            raise InputError(
                "label_map is not set, and weights do not show which output is which ventricle. "
                """State it, for instance --label_map "{'lv':1,'myo':2,'rv':3}"."""
            )
        channels = {standard: stored for stored, standard in LabelOrder.stated(label_map).standard.items() if standard}
        if sorted(channels) != sorted(channels.values()) or len(channels) != len(STRUCTURES):
            raise InputError(f"label_map {label_map} must give lv, myo and rv the outputs 1, 2 and 3, in some order.")
        last = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d)][-1]
        order = [0, *(channels[value] for value in STRUCTURES.values())]
        if order != sorted(order) and not isinstance(last, nn.Conv2d):
            raise InputError("label_map: the last layer is no plain convolution. Reorder its outputs yourself.")
        for tensor in last.parameters() if order != sorted(order) else ():
            tensor.copy_(tensor[order])
