"""Puts a starter model that has been given a generator into the cardiac bundle, and that generator into its own."""

import shutil
import sys

from common.folder.model_folder import FolderBuilder, ModelFolder, write_folder
from common.shipped import STARTER, STARTER_GENERATOR
from common.tasks.segmentation.replay.style_bank import take_base


def main(trained: ModelFolder) -> None:
    lineage, contents = trained.lineage, trained.contents()
    draft = FolderBuilder("generator", lineage.classes, lineage.components, None)
    if not (step := take_base(draft, lineage.steps[-1].site, trained)):
        sys.exit(f"{trained.path} must hold a base generator, and no further style.")
    draft.close(**step.model_dump(exclude_unset=True))
    for folder in (STARTER, STARTER_GENERATOR):
        shutil.rmtree(folder, ignore_errors=True)
    write_folder(STARTER, contents)
    draft.write(STARTER_GENERATOR)


if __name__ == "__main__":
    main(ModelFolder(sys.argv[1]))
