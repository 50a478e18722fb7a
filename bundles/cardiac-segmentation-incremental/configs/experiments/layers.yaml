# Li et al., Table IV.
methods:
  - style_replay
  - method: paper
    sweep: {whitening_layers: [[0], [1], [2], [3], [0, 1, 2, 3]]}
compare_with: [style_replay]
