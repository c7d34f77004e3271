format_version: 1
title: Air quality at two stations in Beijing
credit: >-
  Chen (2017), doi:10.24432/C5RK5G; Zhang et al. (2017), Cautionary Tales on Air-Quality Improvement in
  Beijing, Proceedings of the Royal Society A 473
licence: CC BY 4.0, as third parties quote it
homepage: https://archive.ics.uci.edu/dataset/501
protocol: >-
  70/15/15 of each station in time, with gaps of 24 steps.
split:
  fit: &train [{share: [0, 0.7]}]
  train: *train
  validation: [{share: [0.7, 0.85], gap: 24}]
  test: [{share: [0.85, 1], gap: 24}]
base_url: https://raw.githubusercontent.com/Peiris94-dev/Beijing-Multi-Site-Air-Quality-Analysis/0aa46c055fcca7da49ebac9329435ffe674b74c3/
files:
  PRSA_Data_Aotizhongxin_20130301-20170228.csv:
    sha256: a94fbcfc71708b6ffdc033360163d91efb7f675e496f6b5860929aa96b96351b
  PRSA_Data_Changping_20130301-20170228.csv:
    sha256: a2e21402a6d95fb7043f87959e6e3dcbecb957aac356a6f8028a85b047c772e7
