"""`zslbench data extract`: a folder of images as a named data set."""

from collections.abc import Callable
from pathlib import Path

from zslbench.data import names
from zslbench.data.importing.assemble import assemble
from zslbench.data.importing.class_table import read_class_table
from zslbench.data.importing.commands import Models, Target


def extract_data(
    target: Target, folder: Path, classes: Path | None, models: Models, skipped: Callable[[str], None]
) -> str:
    from zslbench.data.encoders.extract import extract, images_by_class
    from zslbench.data.encoders.pretrained import BACKBONE, ImageEncoder  # imports torch
    from zslbench.support.devices import find_device

    images, table = images_by_class(folder), read_class_table(classes) if classes else None
    found = sorted(set(images.values()))
    # Names are checked now, not after the images have been read.
    names.join(target.unseen_classes(), found, f"the subfolders of {folder}")
    if table:
        names.join(found, table.names, str(classes))
    encoder = ImageEncoder(models.backbone or BACKBONE, find_device(models.device))
    examples = extract(folder, images, encoder, skipped)
    about = {"source": folder.resolve().name, **encoder.about}
    if unread := len(images) - len(examples.features):
        about["note"] = f"{unread:,} unreadable image(s) were left out."
    return target.keep_split(assemble(examples, table, models.encode_text, about))
