# Spends a GPU on accuracy: a finer grid, wider networks and a longer schedule.
preprocessing:
  _target_: common.tasks.cardiac.preprocessing.CardiacPreprocessing
  spacing_mm: 1.25
  size: 160
  percentiles: [1.0, 99.0]
  white: 0.8
network_def:
  _target_: common.networks.residual_unet.ResidualUNet
  widths: [32, 64, 128, 256, 320]
  concatenate_skips: true
first_epochs: 200
update_epochs: 20
steps_per_epoch: 250
batch_size: 32
first_learning_rate: 0.002
update_learning_rate: 0.0003
generator_batch_size: 16
generator_steps_per_epoch: 250
generator_def:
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
