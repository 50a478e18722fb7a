# For trying things out: a short schedule. The plan is the default one, so it fits any model folder.
first_epochs: 10
update_epochs: 4
val_interval: 5
mirrors: 1
