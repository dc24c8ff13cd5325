"""The public data sets: the options that each needs, and its series, steps and variables."""

AIR = {"series": ["Date"], "time": ["Time"], "missing": ["-200"]}
REAL_FILES = {
    "AirQualityUCI.csv": (AIR, (391, 24, 13)),
    "AirQualityUCI.xlsx": (AIR, (391, 24, 13)),
    "hangzhou_tensor.mat": ({"axes": "variable,series,time"}, (25, 108, 80)),
    "tcell.csv": ({}, (34, 10, 58)),
    "eeg.parquet": ({"variable": "channel", "value": "voltage"}, (99, 256, 64)),
    "TC_rsfMRI_REST1_LR.mat": ({"axes": "variable,time"}, (1, 1200, 94)),
    "fredmd_current.csv": ({}, (1, 787, 126)),
    "frbny_2016-06-29.xls": ({}, (1, 378, 29)),
    "plankton.csv": ({}, (1, 396, 18)),
    "CD_player_arm.dat": ({}, (1, 2048, 4)),
    "dryer.dat": ({}, (1, 1000, 2)),
    "evaporator.dat": ({}, (1, 6305, 6)),
    "glassfurnace.dat": ({"time": ["x1"]}, (1, 1247, 9)),
    "robot_arm.dat": ({}, (1, 1024, 2)),
}
