
initElimit"GivenTensorFill*
valuesR`jŸÍ.¿?id^?Zcaffe2_liteBlimit 