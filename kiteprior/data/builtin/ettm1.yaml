format_version: 1
title: Load and oil temperature of a power transformer
credit: >-
  Zhou et al. (2021), Informer, AAAI 35(12), 11106-11115
licence: CC BY-ND 4.0
homepage: https://github.com/zhouhaoyi/ETDataset
protocol: >-
  60/20/20 in time, with gaps of 200 steps.
split:
  fit: &train [{share: [0, 0.6]}]
  train: *train
  validation: [{share: [0.6, 0.8], gap: 200}]
  test: [{share: [0.8, 1], gap: 200}]
base_url: https://raw.githubusercontent.com/zhouhaoyi/ETDataset/1d16c8f4f943005d613b5bc962e9eeb06058cf07/ETT-small/
files:
  ETTm1.csv:
    sha256: 6ce1759b1a18e3328421d5d75fadcb316c449fcd7cec32820c8dafda71986c9e
