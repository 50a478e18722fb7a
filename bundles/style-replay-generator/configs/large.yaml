# Spends a GPU on quality. It matches the cardiac bundle's large.yaml, so both continue the same folders.
preprocessing:
  _target_: common.tasks.cardiac.preprocessing.CardiacPreprocessing
  spacing_mm: 1.25
  size: 160
  percentiles: [1.0, 99.0]
  white: 0.8
network_def:
  _target_: common.networks.pix2pix.Pix2PixGenerator
  widths: [64, 128, 256, 256, 256]
  noise_scales: [8, 20]
  smooth: true
  normalise: false
discriminator_def:
  _target_: common.networks.pix2pix.ConditionalDiscriminator
  width: 64
  layers: 3
  normalise: false
first_epochs: 200
update_epochs: 20
generator_batch_size: 16
generator_steps_per_epoch: 250
