
initgw"GivenTensorFill*D
valuesR:`j0•Uc>í^¾Ãï…½ùÚù>@žy¿:³¿#åÏ¾°¿)r?jób?Yì¾h®?Zcaffe2_lite
wwt"	TransposeZcaffe2_liteBwBwt 