"""Case tables, readers, preprocessing, batched augmentation and phantoms."""
