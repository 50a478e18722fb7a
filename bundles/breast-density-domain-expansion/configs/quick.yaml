# For trying things out: a short schedule. The network is the default one, so it fits any default model folder.
first_epochs: 8
update_epochs: 3
val_interval: 1
fisher_samples: 200
