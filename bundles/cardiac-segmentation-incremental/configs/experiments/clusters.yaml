# Li et al., Table III. One cluster suppresses every correlation, and style_replay alone none.
methods:
  - style_replay
  - method: paper
    sweep: {whitening_clusters: [1, 2, 3, 4, 5, 10, 15, 20]}
  - name: all but the lowest cluster
    method: paper
    whitening_suppress: all_but_lowest
    sweep: {whitening_clusters: [3, 5, 10, 20]}
compare_with: [style_replay]
