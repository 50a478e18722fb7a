"""A stock MONAI pipeline: the zoo's ventricle U-Net, loss and optimiser, `CacheDataset` and per-sample transforms."""

import os
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import torch
from monai import transforms
from monai.data import CacheDataset, DataLoader
from monai.losses import DiceLoss
from monai.networks.nets import UNet

from .clock import train_for

SIZE, BATCH_SIZE = 256, 16
_BOTH = ("image", "label")


def _slices(path: str) -> np.ndarray:
    return np.asarray(nib.load(path).dataobj, np.float32).transpose(2, 0, 1)[:, None]  # type: ignore[attr-defined]


def batches(pairs: list[list[str]], size: int = SIZE, batch_size: int = BATCH_SIZE) -> Iterator[dict[str, Any]]:
    """Without end. The zoo's batch of 200 and its smooth-field transforms would cost it most of its steps."""
    items = [dict(zip(_BOTH, both, strict=True)) for pair in pairs for both in zip(*map(_slices, pair), strict=True)]
    chain = [
        transforms.ScaleIntensityd("image"),
        transforms.ResizeWithPadOrCropd(_BOTH, (size, size)),
        transforms.RandAxisFlipd(_BOTH, prob=0.5),
        transforms.RandRotate90d(_BOTH, prob=0.5),
        transforms.RandAffined(
            _BOTH, None, 0.5, 0.5, None, size / 5, 0.25, mode=("bilinear", "nearest"), padding_mode="zeros"
        ),
        transforms.RandAdjustContrastd("image", prob=0.5, gamma=(0.7, 1.5)),
        transforms.RandGaussianNoised("image", prob=0.5, std=0.05),
        transforms.ToTensord(_BOTH, track_meta=False),
    ]
    workers = min(8, len(os.sched_getaffinity(0)) - 1) if torch.cuda.is_available() else 0
    dataset = CacheDataset(items, transforms.Compose(chain), progress=False)
    loader = DataLoader(dataset, workers, batch_size=batch_size, shuffle=True, persistent_workers=workers > 0)
    while True:
        yield from loader


@torch.no_grad()
def _segment(network: torch.nn.Module, path: str, folder: Path, device: str) -> None:
    slices = transforms.ScaleIntensity(channel_wise=True)(_slices(path)[:, 0])
    fitted = transforms.ResizeWithPadOrCrop((SIZE, SIZE))
    square = fitted(torch.as_tensor(slices))
    square.copy_(network(square.as_tensor()[:, None].to(device)).argmax(1))  # type: ignore[attr-defined]
    mask = fitted.inverse(square).numpy().transpose(1, 2, 0).astype(np.uint8)  # type: ignore[arg-type]
    folder.mkdir(exist_ok=True)
    nib.save(nib.Nifti1Image(mask, np.eye(4)), folder / Path(path).name)


def run(job: dict[str, Any]) -> dict[str, Any]:
    device, saved = job["device"], {}
    torch.manual_seed(0)
    network = UNet(2, 1, 4, (16, 32, 64, 128, 256), (2, 2, 2, 2), num_res_units=2).to(device)
    optimizer, stream = torch.optim.Adam(network.parameters(), 1e-3), batches(job["train"])
    loss = DiceLoss(include_background=False, to_onehot_y=True, softmax=True)

    def step(spent: float) -> int:
        batch = next(stream)
        optimizer.zero_grad()
        loss(network(batch["image"].to(device)), batch["label"].to(device)).backward()
        optimizer.step()
        return len(batch["image"])

    marks = train_for(job, step, lambda minute: saved.update({minute: deepcopy(network).eval()}))
    for minute, trained in saved.items():
        for path in job["test"]:
            _segment(trained, path, Path(job["work"], str(minute)), device)
    return {"curve": marks}
