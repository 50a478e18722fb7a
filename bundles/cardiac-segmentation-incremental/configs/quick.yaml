# For trying things out: a short schedule. The network is the default one, so it fits any default model folder.
first_epochs: 16
update_epochs: 5
val_interval: 4
mirrors: 1
