# For trying things out: a short schedule. The networks are the default ones.
first_epochs: 8
update_epochs: 3
