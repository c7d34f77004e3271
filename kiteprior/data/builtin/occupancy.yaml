format_version: 1
title: Whether an office room is occupied
credit: >-
  Candanedo and Feldheim (2016), Energy and Buildings 112, 28-39, doi:10.24432/C5X01N
licence: CC BY 4.0, as third parties quote it
homepage: https://archive.ics.uci.edu/dataset/357
protocol: >-
  datatraining trains, datatest validates and datatest2 tests.
split:
  fit: &train [{files: [datatraining]}]
  train: *train
  validation: [{files: [datatest]}]
  test: [{files: [datatest2]}]
base_url: https://raw.githubusercontent.com/LuisM78/Occupancy-detection-data/ba2b1d7b53a71292ff61b867d3e16f0e539c7eb6/
files:
  datatraining.txt:
    sha256: b2c4d0ce2b9e4e453c476f7125ef31aeec2d1f5c7f5572d0e80de3df6521ab56
  datatest.txt:
    sha256: 1b92c7c1b2838963464fa891a610cf3c5db4becb7189189b29b330107a584c7f
  datatest2.txt:
    sha256: d026d1bd5aeccd4aff4f3b3710d48e40613bd5fc370db7e61bbdcaa50d985095
