format_version: 1
title: Seeded faults in Cranfield University's three-phase flow rig
credit: >-
  Ruiz-Cárcel, Cao, Mba, Lao and Samuel (2015), Control Engineering Practice 42, 74-88; MATLAB File
  Exchange 50938
licence: BSD, copyright 2015 Yi Cao, as third parties quote it
homepage: https://www.mathworks.com/matlabcentral/fileexchange/50938
protocol: >-
  Means of 10 s. The first run of each of the six faults trains, as do the second runs of faults 1 and 3.
  Those of faults 2 and 4 validate, and the last run of each fault tests.
split:
  fit: &train [{files: ["Set?_1", "Set[13]_2"]}]
  train: *train
  validation: [{files: ["Set[24]_2"]}]
  test: [{files: ["Set?_3", "Set[56]_2"]}]
runs:
  matrices: Set*
  mean_of: 10
  columns: [
    PT312, PT401, PT408, PT403, PT501, riser_drop, VC404_drop, air_in, water_in, top_flow, top_level,
    top_outflow, top_density, outlet_density, water_density, top_temperature, outlet_temperature,
    water_temperature, separator_level, VC501, VC302, VC101, pump_current, PT417,
  ]
# The paper's windows, in seconds from 0 with both ends included. The first digit of a run is its fault:
# 1 air line blocked, 2 water line blocked, 3 top separator's inlet blocked, 4 riser bypassed, 5 slugging,
# 6 the 2-inch line pressurised.
label:
  column: fault
  per_row: 10
  windows:
    Set1_1: [[1565, 5180]]
    Set1_2: [[656, 3776]]
    Set1_3: [[690, 3690]]
    Set2_1: [[2243, 6615]]
    Set2_2: [[475, 2655]]
    Set2_3: [[330, 2466]]
    Set3_1: [[1135, 8351]]
    Set3_2: [[332, 5870]]
    Set3_3: [[595, 9565]]
    Set4_1: [[952, 6293]]
    Set4_2: [[850, 3850]]
    Set4_3: [[240, 3240]]
    Set5_1: [[685, 1171], [1771, 2252]]
    Set5_2: [[1632, 2954], [7030, 7552], [8056, 10607]]
    Set6_1: [[1722, 2799]]
    Set6_2: [[1036, 4829]]
base_url: https://raw.githubusercontent.com/JimmyPang02/ProcessMonitoringTool/51007f6da7bc274f9b61f1e01be4066f2e53ae62/%E6%95%B0%E6%8D%AE%E9%9B%86/
files:
  FaultyCase1.mat:
    sha256: 76557c6c48308a20fa3960567da8d5b3dce7d72c495f923147c350a7237d8a03
  FaultyCase2.mat:
    sha256: bc4858d4ab28b4e2df0906a282b63c8dcdc10ddb077cdd6198e188546f282405
  FaultyCase3.mat:
    sha256: 50b572f76d76e614291181305430c4da7b02efc08931bc0c2b75c0689724a200
  FaultyCase4.mat:
    sha256: 7fe5e9ad2f6905a16f81a0bb0d81cbe298c79227f2aed464c9fef059188e8b9a
  FaultyCase5.mat:
    sha256: 039a355dbaefa765e48b8d1856550f8b18a1d3b361f4624ffc53ca6914741b9d
  FaultyCase6.mat:
    sha256: b781230a6377479a040de5e64c1399eb550672c093041533d82ceb34c336e4d1
