format_version: 1
title: Changes in drinking water quality
credit: >-
  Moritz, Rehbach, Chandrasekaran, Rebolledo and Bartz-Beielstein (2018), GECCO Industrial Challenge 2018
  Dataset; data from Thüringer Fernwasserversorgung and the IMProvT project
licence: CC BY 4.0, as third parties quote it
homepage: https://zenodo.org/records/3884398
protocol: >-
  50/25/25 in time, with gaps of 200 steps.
split:
  fit: &train [{share: [0, 0.5]}]
  train: *train
  validation: [{share: [0.5, 0.75], gap: 200}]
  test: [{share: [0.75, 1], gap: 200}]
base_url: https://raw.githubusercontent.com/mat-analysis/datasets/f50572553419e667e0bd89173a3e9cbe5b32a99d/mts/GECCOWater/
files:
  1_gecco2018_water_quality.csv:
    sha256: c41221f3045696b75b79374f4c41c63f6c988e1df03b1dedcdbf910d44ea71cd
    source: GECCOWater original.zip
    member: original/1_gecco2018_water_quality.csv
