format_version: 1
title: A year at a weather station in Jena
credit: >-
  Max Planck Institute for Biogeochemistry, Jena; packaged by Wu, Xu, Wang and Long (2021), Autoformer,
  NeurIPS
licence: not stated with the benchmark file
homepage: https://www.bgc-jena.mpg.de/wetter/
protocol: >-
  70/15/15 in time, with gaps of 200 steps.
split:
  fit: &train [{share: [0, 0.7]}]
  train: *train
  validation: [{share: [0.7, 0.85], gap: 200}]
  test: [{share: [0.85, 1], gap: 200}]
base_url: https://raw.githubusercontent.com/ljnvs/HiCR-Mamba/d472c100956ed4373e9ca3700481ce88f8f1e4dd/datasets/weather/
files:
  weather.csv:
    sha256: 34ee981d07313e51da2a50bb600072c8ae4a69cb4b0651f4cb93a069d7a2ba63
    source: weather.csv.gz
