format_version: 1
title: Turbofan engines in six flight modes, sets FD002 and FD004 (simulated)
credit: >-
  Saxena, Goebel, Simon and Eklund (2008), Damage Propagation Modeling for Aircraft Engine Run-to-Failure
  Simulation, PHM08; NASA Prognostics Data Repository
licence: not stated by the publisher
homepage: https://www.nasa.gov/intelligent-systems-division/discovery-and-systems-health/pcoe/pcoe-data-set-repository/
protocol: >-
  The engines are shuffled with seed 42. Of FD002's 260, 156 train, 26 validate and 78 test; of FD004's 249,
  149, 25 and 75.
variants: {fd002: train_FD002.txt, fd004: train_FD004.txt}
split:
  fit: &train
    - {files: [train_FD002], shuffle_seed: 42, take: [0, 156]}
    - {files: [train_FD004], shuffle_seed: 42, take: [0, 149]}
  train: *train
  validation:
    - {files: [train_FD002], shuffle_seed: 42, take: [156, 182]}
    - {files: [train_FD004], shuffle_seed: 42, take: [149, 174]}
  test:
    - {files: [train_FD002], shuffle_seed: 42, take: [182, 260]}
    - {files: [train_FD004], shuffle_seed: 42, take: [174, 249]}
base_url: https://raw.githubusercontent.com/oluies/tedsds/a5dabc4656bd979070fb64c58d74cabade1384e5/data/
files:
  train_FD002.txt:
    sha256: dac6c4dbc4e7c1bdeb5747da3d313d05c395bb99801b44a002b26a2ba13d788f
    source: train_FD002.txt.gz
  train_FD004.txt:
    sha256: 27ef6160b6a1dcb2613a88de9c239f763b223f02cdc41dc5cdedc5dc189b6218
    source: train_FD004.txt.gz
