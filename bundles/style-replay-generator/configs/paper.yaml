# Li et al.: pix2pix at 256 px and 1 mm, with the label map as its only input. Needs a GPU.
# The paper gives no batch size, number of epochs or augmentation; those are ours.
preprocessing:
  _target_: common.tasks.cardiac.preprocessing.CardiacPreprocessing
  spacing_mm: 1.0
  size: 256
  percentiles: [1.0, 99.0]
  white: 0.8
geometry:
  _target_: common.engine.augmentation.RandomGeometry
  size: $@preprocessing.size
  degrees: 180
  mirror: true
  shift: 0.1
  roaming_share: 0.15
network_def:
  _target_: common.networks.pix2pix.Pix2PixGenerator
  widths: [64, 128, 256, 512, 512, 512, 512]
  noise_scales: []
  smooth: false
  normalise: true
discriminator_def:
  _target_: common.networks.pix2pix.ConditionalDiscriminator
  width: 64
  layers: 3
  normalise: true
generator_optimizer:
  _target_: torch.optim.Adam
  _mode_: callable
  lr: 0.0002
  betas: [0.5, 0.999]
  fused: true
adversarial_loss:
  _target_: torch.nn.BCEWithLogitsLoss
generator_l1_weight: 100
generator_guided_share: 1.0
generator_batch_size: 4
generator_steps_per_epoch: null
first_epochs: 200
update_epochs: 100
