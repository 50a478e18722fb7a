# Trains `generator_def` on the site's label maps, for the generator bundle and for replay.
generator_epochs: "@max_epochs"
generator_batch_size: 8
generator_steps_per_epoch: 40
generator_l1_weight: 20
generator_guided_share: 0.5
allow_copying: false
generator_trainer: &trainer
  _target_: common.tasks.segmentation.replay.generator_trainer.GeneratorTrainer
  hardware: "@hardware"
  max_epochs: "@generator_epochs"
  batches: &batches
    _target_: common.engine.loader.Batches
    dataset: "@train#dataset"
    geometry: "@geometry"
    batch_size: "@generator_batch_size"
    device: $@hardware.device
    steps_per_epoch: "@generator_steps_per_epoch"
    fully_drawn_only: true
  held_out: "@validate#dataset"
  allow_copying: "@allow_copying"
  generator: "@generator_def"
  discriminator: "@discriminator_def"
  optimizer: "@generator_optimizer"
  adversarial_loss: "@adversarial_loss"
  l1_weight: "@generator_l1_weight"
  guided_share: "@generator_guided_share"
  seed: "@seed"
# For a bundle that trains nothing else. `train.yaml`, named after this file, replaces both.
train:
  dataloader: *batches
  trainer: {<<: *trainer, batches: "@train#dataloader", generator: "@network_def", inferer: "@train#inferer"}
