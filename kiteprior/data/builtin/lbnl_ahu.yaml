format_version: 1
title: Air handlers with one imposed fault a day
credit: >-
  Granderson, Lin and others (2020), Scientific Data 7, doi:10.1038/s41597-020-0398-6; Lawrence Berkeley
  National Laboratory
licence: published as open data; the terms were not checked
homepage: https://doi.org/10.1038/s41597-020-0398-6
protocol: >-
  Each day is a series, and is in one part. SZVAV has 5 days to train, 2 to validate and 4 to test; MZVAV
  has 8, 3 and 4. SZCAV has 7, 2 and 6, and its only normal day trains.
variants: {szvav: SZVAV.csv, szcav: SZCAV.csv, mzvav: MZVAV-2-1.csv}
split:
  fit: &train
    - files: ["SZVAV/*-1[148]", "SZVAV/*-2[03]"]
    - files: ["SZCAV/*-1[158]", "SZCAV/*-2[024]", SZCAV/*-04-01]
    - files: [MZVAV*/2007-08-28, MZVAV*/2008-08-*, MZVAV*/2009-01-19, MZVAV*/2009-02-16]
    - files: ["MZVAV*/2009-05-0[35]", MZVAV*/2009-05-30]
  train: *train
  validation:
    - files: [SZVAV/*-15, SZVAV/*-21]
    - files: [SZCAV/*-26, SZCAV/*-31]
    - files: [MZVAV*/2007-08-29, MZVAV*/2009-05-04, MZVAV*/2009-05-31]
  test:
    - files: ["SZVAV/*-1[29]", "SZVAV/*-2[24]"]
    - files: ["SZCAV/*-1[269]", "SZCAV/*-2[135]"]
    - files: [MZVAV*/2007-08-30, MZVAV*/2008-09-04, MZVAV*/2009-02-17, MZVAV*/2009-05-06]
runs: {days: Datetime, format: "%m/%d/%Y %H:%M"}
# The publisher's inventory. The files' own label agrees, except that it misses the leak of 2007-08-30.
label:
  column: Fault Detection Ground Truth
  time: Datetime
  format: "%m/%d/%Y %H:%M"
  intervals:
    - {start: 2017-03-11 00:00:00, end: 2017-03-11 23:59:00, part: cooling_valve, fault: stuck 0%}
    - {start: 2017-03-12 00:00:00, end: 2017-03-12 23:59:00, part: cooling_valve, fault: stuck 100%}
    - {start: 2017-03-15 00:00:00, end: 2017-03-15 23:59:00, part: cooling_valve, fault: leak 5%}
    - {start: 2017-03-16 00:00:00, end: 2017-03-16 23:59:00, part: cooling_valve, fault: leak 50%}
    - {start: 2017-03-18 00:00:00, end: 2017-03-18 23:59:00, part: oa_damper, fault: stuck 100%}
    - {start: 2017-03-19 00:00:00, end: 2017-03-19 23:59:00, part: oa_damper, fault: stuck 50%}
    - {start: 2017-03-20 00:00:00, end: 2017-03-20 23:59:00, part: oa_damper, fault: leak 20%}
    - {start: 2017-03-21 00:00:00, end: 2017-03-21 23:59:00, part: oa_damper, fault: leak 50%}
    - {start: 2017-03-22 00:00:00, end: 2017-03-22 23:59:00, part: heating_valve, fault: leak 5%}
    - {start: 2017-03-23 00:00:00, end: 2017-03-23 23:59:00, part: heating_valve, fault: leak 40%}
    - {start: 2017-03-24 00:00:00, end: 2017-03-24 23:59:00, part: heating_valve, fault: stuck 0%}
    - {start: 2017-03-25 00:00:00, end: 2017-03-25 23:59:00, part: heating_valve, fault: stuck 100%}
    - {start: 2017-03-26 00:00:00, end: 2017-03-26 23:59:00, part: heating_valve, fault: stuck 50%}
    - {start: 2017-03-31 00:00:00, end: 2017-03-31 23:59:00, part: cooling_valve, fault: stuck 50%}
    - {start: 2017-09-11 00:00:00, end: 2017-09-11 23:59:00, part: cooling_valve, fault: leak 50%}
    - {start: 2017-09-12 00:00:00, end: 2017-09-12 23:59:00, part: heating_valve, fault: leak 40%}
    - {start: 2017-09-14 00:00:00, end: 2017-09-14 23:59:00, part: heating_valve, fault: stuck 100%}
    - {start: 2017-09-15 00:00:00, end: 2017-09-15 23:59:00, part: heating_valve, fault: stuck 50%}
    - {start: 2017-09-18 00:00:00, end: 2017-09-18 23:59:00, part: oa_damper, fault: stuck minimum}
    - {start: 2017-09-19 00:00:00, end: 2017-09-19 23:59:00, part: oa_damper, fault: stuck 100%}
    - {start: 2017-09-22 00:00:00, end: 2017-09-22 23:59:00, part: cooling_valve, fault: stuck 100%}
    - {start: 2007-08-28 00:00:00, end: 2007-08-28 23:59:00, part: heating_valve, fault: leak 0.4 GPM}
    - {start: 2007-08-29 00:00:00, end: 2007-08-29 23:59:00, part: heating_valve, fault: leak 1.0 GPM}
    - {start: 2007-08-30 00:00:00, end: 2007-08-30 23:59:00, part: heating_valve, fault: leak 2.0 GPM}
base_url: https://raw.githubusercontent.com/pkrysztopa/HVAC-equipment-fault-detection/94166e3eedea2d692dc00b81b0a37ba7f92d54f5/data/
files:
  SZVAV.csv:
    sha256: 27a713b27c63bcaf6a396ab53c157d6fcc061b26253d6085c439fcc3077cc97a
  SZCAV.csv:
    sha256: 71d99ef1e5880ccc1c42cda3e6c519eb67c1e5fefbc3f079249cd907c5755b5f
  MZVAV-2-1.csv:
    sha256: 676ddef09f965bbce945774e841b2ffa1a4706ce7d6a80efd123efaffc5771d2
