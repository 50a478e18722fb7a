"""What `common.command_line` relies on in MONAI, and that it leaves other people's programs alone."""

import json
import subprocess
import sys

import monai.bundle
import pytest
import torch
from monai.bundle import ConfigWorkflow

from common import command_line

from .helpers import CARDIAC, config


def probe(folder, *expressions):
    (folder / "configs").mkdir()
    (folder / "configs/metadata.json").write_text("{}")
    content = {
        "imports": ["$import sys", "$import common.command_line as command_line"],
        "initialize": expressions,
        "run": [],
    }
    (path := folder / "configs/probe.json").write_text(json.dumps(content))
    return str(path)


def test_a_config_finds_the_workflow_that_runs_it(tmp_path):
    workflow = ConfigWorkflow(
        probe(tmp_path, "$command_line.running_workflow(monai.bundle.ConfigWorkflow)"), workflow_type=None
    )
    assert workflow.initialize() == [workflow]
    with pytest.raises(RuntimeError, match="only from a config"):
        command_line.running_workflow(ConfigWorkflow)


def test_a_zips_config_puts_its_bundle_on_the_path_which_monai_does_too_late(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    on_path = f"${str(tmp_path)!r} in sys.path"
    workflow = ConfigWorkflow(probe(tmp_path, on_path, command_line.FIND_PACKAGE, on_path), workflow_type=None)
    assert workflow.initialize() == [False, None, True]


def test_monais_command_activates_it_once_and_keeps_the_flags_as_typed(tmp_path):
    path = probe(tmp_path, "$print('flags', command_line.activate(), command_line.activate(), @name)")
    flags = ["--config_file", path, "--name", "2024_01", "--gone=None"]
    done = subprocess.run([sys.executable, "-m", "monai.bundle", "run", *flags], capture_output=True, text=True)
    assert f"flags { {'config_file': path, 'name': '2024_01', 'gone': 'None'} } {{}} 202401" in done.stdout


def test_a_process_of_our_own_takes_subnormal_numbers_for_zero():
    torch.set_flush_denormal(False)
    assert (torch.tensor(1e-30) * 1e-10).item() > 0
    command_line.tune_process()
    assert (torch.tensor(1e-30) * 1e-10).item() == 0


def test_monai_still_drops_a_key_that_is_none(tmp_path):
    assert "gone" not in monai.bundle.create_workflow(config_file=probe(tmp_path), gone=None).parser


HOST = """
import ctypes, gc, sys
import monai.bundle, numpy, pydicom

def state():
    return sys.excepthook, gc.get_freeze_count(), pydicom.config.settings.reading_validation_mode

class Libc(ctypes.CDLL):
    def __getattr__(self, name):
        assert name != "mallopt", "the allocator was changed"
        return super().__getattr__(name)

before, ctypes.CDLL = state(), Libc
from common.api import Segmenter
Segmenter(device="cpu").segment(sys.argv[2])
monai.bundle.run(config_file=sys.argv[1], dataset_dir=sys.argv[2], output_dir=sys.argv[3], device="cpu")
assert state() == before
"""


def test_the_api_and_a_workflow_leave_their_host_as_it_was(heart_sites, tmp_path):
    arguments = config(CARDIAC, "inference.json"), heart_sites[0] / "phantom00_ED.nii.gz", tmp_path
    subprocess.run([sys.executable, "-c", HOST, *arguments, "--mirrors=None"], check=True)
    assert (tmp_path / "phantom00_ED_seg.nii.gz").is_file()
