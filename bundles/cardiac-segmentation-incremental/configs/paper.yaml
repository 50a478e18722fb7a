# Li et al.: 256 px at 1 mm, MS-Net's U-Net, cross-entropy, Adam at 2e-4, and pix2pix for replay. Needs a GPU.
# The paper gives no batch size, number of epochs or augmentation; those are ours, with no change of intensity.
preprocessing:
  _target_: common.tasks.cardiac.preprocessing.CardiacPreprocessing
  spacing_mm: 1.0
  size: 256
  percentiles: [1.0, 99.0]
  white: 0.8
network_def:
  _target_: common.networks.residual_unet.ResidualUNet
  widths: [32, 64, 128, 256, 512]
  concatenate_skips: true
loss:
  _target_: common.losses.cross_entropy.PixelCrossEntropy
optimizer:
  _target_: torch.optim.Adam
  params: $@network.parameters()
  lr: "@learning_rate"
  fused: true
first_learning_rate: 0.0002
update_learning_rate: 0.0002
first_epochs: 200
update_epochs: 100
steps_per_epoch: null
batch_size: 8
mirrors: 1
replay_weight: 0.5
whitening_weight: 0.1
whitening_clusters: 3
whitening_pairs: 100
geometry:
  _target_: common.engine.augmentation.RandomGeometry
  size: $@preprocessing.size
  degrees: 180
  mirror: true
  shift: 0.1
  roaming_share: 0.15
lr_scheduler:
  _target_: torch.optim.lr_scheduler.ConstantLR
  optimizer: "@optimizer"
  factor: 1.0
appearance:
  _target_: common.engine.augmentation.RandomAppearance
generator_def:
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
