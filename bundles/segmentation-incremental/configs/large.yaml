# Spends a GPU on accuracy: a finer grid, larger patches, a wider network and a longer schedule.
gpu_memory: auto
first_epochs: 200
update_epochs: 20
first_learning_rate: 0.002
update_learning_rate: 0.0003
generator_steps_per_epoch: 250
