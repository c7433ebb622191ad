
init6yes"GivenTensorFill*
valuesR`jZcaffe2_liteByes 