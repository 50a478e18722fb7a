extends: [base.yaml]
model_dir: null
first_model: null
sites: []
unseen: []
methods: [finetune, paper, default]
sweep: {}
seed: 0
seeds: ["@seed"]
split: test
folds: null
devices: []
compare_with: [finetune, default, joint]
figures: []
watch_first_site: false
train_overrides: {}
update_keys: [update_*, "*_lambda", "*_strength", averaging_share, distillation_*, reader_offset_share, replay_weight, whitening_*]
invocation: null
run:
  - _target_: common.experiment.workflow.experiment
    task: "@task"
    invocation: "@invocation"
    sites: "@sites"
    unseen: "@unseen"
    seeds: "@seeds"
    split: "@split"
    folds: "@folds"
    devices: "@devices"
    compare_with: "@compare_with"
    figures: "@figures"
    output_dir: "@output_dir"
