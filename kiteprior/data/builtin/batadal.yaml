format_version: 1
title: Cyber attacks on the C-Town water network (simulated)
credit: >-
  Taormina et al. (2018), The Battle of the Attack Detection Algorithms, Journal of Water Resources
  Planning and Management 144(8), doi:10.1061/(ASCE)WR.1943-5452.0000969
licence: CC BY 4.0
homepage: https://www.batadal.net/data.html
protocol: >-
  The attack-free year fits the priors. File 04 trains up to 2016-12-03 and validates from then on. The
  challenge's test file tests.
split:
  fit: [{files: [BATADAL_dataset03]}]
  train: [{files: [BATADAL_dataset04], before: 2016-12-03}]
  validation: [{files: [BATADAL_dataset04], from: 2016-12-03}]
  test: [{files: [BATADAL_test_dataset]}]
# The published flag marks under half of the attacked hours of file 04, and the test file has none.
# These are the organisers' attack tables; both ends are included.
label:
  column: ATT_FLAG
  time: DATETIME
  format: "%d/%m/%y %H"
  intervals:
    - {start: 2016-09-13 23:00:00, end: 2016-09-16 00:00:00, tank: T7, actuators: [PU10, PU11]}
    - {start: 2016-09-26 11:00:00, end: 2016-09-27 10:00:00, tank: T7, actuators: [PU10, PU11]}
    - {start: 2016-10-09 09:00:00, end: 2016-10-11 20:00:00, tank: T1, actuators: [PU1, PU2]}
    - {start: 2016-10-29 19:00:00, end: 2016-11-02 16:00:00, tank: T1, actuators: [PU1, PU2]}
    - {start: 2016-11-26 17:00:00, end: 2016-11-29 04:00:00, tank: T4, actuators: [PU7]}
    - {start: 2016-12-06 07:00:00, end: 2016-12-10 04:00:00, tank: T4, actuators: [PU7]}
    - {start: 2016-12-14 15:00:00, end: 2016-12-19 04:00:00, tank: T4, actuators: [PU7]}
    - {start: 2017-01-16 09:00:00, end: 2017-01-19 06:00:00, tank: T3, actuators: [PU4, PU5]}
    - {start: 2017-01-30 08:00:00, end: 2017-02-02 00:00:00, tank: T2, actuators: [V2]}
    - {start: 2017-02-09 03:00:00, end: 2017-02-10 09:00:00, tank: null, actuators: [PU3]}
    - {start: 2017-02-12 01:00:00, end: 2017-02-13 07:00:00, tank: null, actuators: [PU3]}
    - {start: 2017-02-24 05:00:00, end: 2017-02-28 08:00:00, tank: T2, actuators: [V2]}
    - {start: 2017-03-10 14:00:00, end: 2017-03-13 21:00:00, tank: T7, actuators: [PU10, PU11]}
    - {start: 2017-03-25 20:00:00, end: 2017-03-27 01:00:00, tank: T4, actuators: []}
base_url: https://raw.githubusercontent.com/scy-phy/www.batadal.net/68567278b7d7114c6c302697e148e55f4c7726dc/data/
files:
  BATADAL_dataset03.csv:
    sha256: 8ca6cb851242254d2605b5a53ba3ba5009e2213a545d65396615f1ce0b426e1b
  BATADAL_dataset04.csv:
    sha256: 4746beab2cfcdb5e68c7fa197a7522aecb70189d61dcc3eb1f870d2ce387068b
  BATADAL_test_dataset.csv:
    sha256: 184dfc1581df52193b2acb79164f7ce094f2bb00b1bc2e3c2e70050095065fa5
    source: BATADAL_test_dataset.zip
    member: BATADAL_test_dataset.csv
  CTOWN.INP:
    sha256: 9198b0bb43f551b29bfb550e206ff95f1df220118fc0068c7f130cec78d58d9e
    table: false
