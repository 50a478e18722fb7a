# The methods for label maps: the default, those of Li et al., their baseline from noise, and a guarded distillation.
extends: [generator.yaml]
distillation_least_dice: 0.6
replay_weight: 0.5
whitening_weight: 0.1
whitening_clusters: 3
whitening_pairs: 100
whitening_suppress: top
whitening_layers: null
noise_generator_epochs: "@first_epochs"
method_library:
  site_weights: {_target_: common.tasks.segmentation.site_weights.SiteWeights, held_out: "@validate#dataset"}
  guarded_distillation:
    _target_: common.tasks.segmentation.guarded_distillation.GuardedDistillation
    weight: "@distillation_weight"
    least_dice: "@distillation_least_dice"
  style_replay:
    _target_: common.tasks.segmentation.replay.style_replay.StyleReplay
    generator_trainer: "@generator_trainer"
    weight: "@replay_weight"
  generative_replay:
    _target_: common.tasks.segmentation.replay.generative_replay.GenerativeReplay
    generator_trainer: "@noise_generator_trainer"
    weight: "@replay_weight"
  whitening:
    _target_: common.tasks.segmentation.replay.whitening.FeatureWhitening
    weight: "@whitening_weight"
    clusters: "@whitening_clusters"
    pairs: "@whitening_pairs"
    suppress: "@whitening_suppress"
    layers: "@whitening_layers"
noise_generator_trainer:
  _target_: common.tasks.segmentation.replay.generator_trainer.GeneratorTrainer
  hardware: "@hardware"
  max_epochs: "@noise_generator_epochs"
  batches:
    _target_: common.engine.loader.Batches
    dataset: "@train#dataset"
    geometry: {_target_: common.engine.augmentation.RandomGeometry, size: $@preprocessing.size}
    batch_size: "@generator_batch_size"
    device: $@hardware.device
    steps_per_epoch: "@generator_steps_per_epoch"
  held_out: "@validate#dataset"
  allow_copying: "@allow_copying"
  generator: "@noise_generator_def"
  discriminator: "%discriminator_def"
  optimizer: "@generator_optimizer"
  adversarial_loss: "@adversarial_loss"
  l1_weight: 0
  seed: "@seed"
