"""The MONAI Label app: a thin layer over the bundles. See docs/monai-label.md."""

import sys

import pydicom.uid

# MONAI Label imports pydicom-seg, which reads UIDs from a module that pydicom 3 merged into this one.
sys.modules.setdefault("pydicom._storage_sopclass_uids", pydicom.uid)
