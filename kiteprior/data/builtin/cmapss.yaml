format_version: 1
title: Turbofan engines run to failure, set FD001 (simulated)
credit: >-
  Saxena, Goebel, Simon and Eklund (2008), Damage Propagation Modeling for Aircraft Engine Run-to-Failure
  Simulation, PHM08; NASA Prognostics Data Repository
licence: not stated by the publisher
homepage: https://www.nasa.gov/intelligent-systems-division/discovery-and-systems-health/pcoe/pcoe-data-set-repository/
protocol: >-
  The 100 engines of train_FD001 are shuffled with seed 42; 60 train, 10 validate and 30 test.
split:
  fit: &train [{shuffle_seed: 42, take: [0, 60]}]
  train: *train
  validation: [{shuffle_seed: 42, take: [60, 70]}]
  test: [{shuffle_seed: 42, take: [70, 100]}]
base_url: https://raw.githubusercontent.com/hankroark/Turbofan-Engine-Degradation/ffde9492639af9c02ef6ab6607f8029dc8302591/CMAPSSData/
files:
  train_FD001.txt:
    sha256: 963b5e22825b34d8b21c69e1aeb4af3e647050eb672ee8834ba4b5d91d2de0f8
  test_FD001.txt:
    sha256: 3cda7109ce17bafb5443f2ac926cfcf88154b941b8c4cf95eb55d1ddd6f52851
    table: false
  RUL_FD001.txt:
    sha256: a19c8ec94931949d0485bdc35118206e9c81c4547b422efb9cf86f4ceddbceca
    table: false
