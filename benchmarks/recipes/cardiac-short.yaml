# For the wide comparisons: a ninth of the default recipe's work at a first site, and less in an update.
preprocessing:
  _target_: common.tasks.cardiac.preprocessing.CardiacPreprocessing
  spacing_mm: 2.4
  size: 64
first_epochs: 40
update_epochs: 8
noise_generator_epochs: 24
val_interval: 40
fisher_samples: 400
mirrors: 1
