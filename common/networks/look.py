"""A study's look: a few numbers on its brightness, sharpness and noise, which follow the scanner more than the patient.

They are part of the folder format. Mirroring or transposing a study hardly changes them.
"""

import torch
from torch import Tensor
from torch.nn import functional

_SCALES, _ENOUGH_SLICES = 4, 16
_DARK, _FLAT = 0.05, 1e-3
# How far each number varies between one scanner's patients, on hearts, prostates and fundus pictures.
_UNITS = (0.04, 0.08, 0.4, 0.035, 0.05, 0.04, 0.06, 0.05, 0.05, 0.08, 0.09, 0.05, 0.055, 0.06)
_COLOURS = 3


def look_size(channels: int) -> int:
    return len(_UNITS) * (channels if channels <= _COLOURS else 1)


def look_of(study: Tensor) -> Tensor:
    """`study` is the network's input for all its slices. Over three channels are mostly slices, and share numbers."""
    study = (study.movedim(2, 1).flatten(0, 1) if study.ndim == 5 else study).float()
    study = study[:: torch.sym_max(1, study.shape[0] // _ENOUGH_SLICES)]
    tissue = (study.amax(1, keepdim=True) > 0).float()  # padding says nothing about the scanner
    level = _mean(study, tissue)
    centred = study - level[:, None, None]
    deviation = _mean(centred.square(), tissue).sqrt() + _FLAT
    rows, columns = (2 * (torch.arange(side, device=study.device) + 0.5) / side - 1 for side in study.shape[2:])
    radius = (rows[:, None].square() + columns.square()).sqrt()
    numbers = [
        level,
        deviation.log(),
        _mean(centred**3, tissue) / deviation**3,
        _mean((study + _DARK).log(), tissue) - (level + _DARK).log(),
        _mean(centred, tissue * (radius < 0.35)),
        _mean(centred, tissue * (radius >= 0.35) * (radius < 0.7)),
        *_texture(study, tissue, level, deviation),
    ]
    each = torch.stack(numbers, 1) / torch.tensor(_UNITS, device=study.device)
    return each.flatten() if study.shape[1] <= _COLOURS else each.mean(0)


def _mean(values: Tensor, where: Tensor) -> Tensor:
    return (values * where).sum((0, 2, 3)) / where.sum().clamp_min(1)


def _texture(study: Tensor, tissue: Tensor, level: Tensor, deviation: Tensor) -> list[Tensor]:
    """Whether detail grows with brightness, how it falls off with scale, and how evenly it is spread at each."""
    strengths, evenness = [], []
    for scale in range(_SCALES):
        smooth, inner = functional.avg_pool2d(study, 3, 1, 1), functional.avg_pool2d(tissue, 3, 1, 1) > 0.95
        detail = (study - smooth).abs() + _FLAT
        strengths.append(_mean(detail, inner).clamp_min(_FLAT).log())
        evenness.append(_mean(detail.log() - strengths[-1][:, None, None], inner))
        if not scale:
            relative = _mean(detail / (smooth + _DARK), inner).clamp_min(_FLAT).log() + (level + _DARK).log()
        study, tissue = (functional.avg_pool2d(maps, 2, ceil_mode=True) for maps in (study, tissue))
    falls = [fine - coarse for fine, coarse in zip(strengths, [*strengths[1:], deviation.log()], strict=True)]
    return [relative - strengths[0], *falls, *evenness[:-1]]
