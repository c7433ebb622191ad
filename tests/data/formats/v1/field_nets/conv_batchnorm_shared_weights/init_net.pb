
init–w"GivenTensorFill*ò
valuesRç`jØëJR?R¾?0?R%?&ÓF?ý•¾1?s>ž€é¾$^‰>#Ø¿@J˜>àY4¿OvC?zZJ?õn?z»¶>¯oP?N¨#?ªíý½\—=ˆ|Q¿í?;t’=ë"É¾Ìe#>17N?b|¿Ó£¿,’>A#*¼í»”½{K|?ö?*¿Iƒ¾©A3¿ÄŒ>ÇSú=˜½<?¸Õ'?7w¿VÁr?°/3¿_ðÖ>¬÷?¿¿?øÅã<G7Å>ò«>á‘v>Pæe¿kÍé=Üa´>Zcaffe2_liteAb"GivenTensorFill*
valuesR`jf™|¿¤³?»C_¿Zcaffe2_liteGp_scale"GivenTensorFill*
valuesR`jF#Â>að´¿Ôê>Zcaffe2_liteFp_bias"GivenTensorFill*
valuesR`jaÏD?ìË¿ýDh¾Zcaffe2_liteFp_mean"GivenTensorFill*
valuesR`j-~J?<y?{ój<Zcaffe2_liteEp_var"GivenTensorFill*
valuesR`jRf?¦ÚN=µ´M=Zcaffe2_liteGq_scale"GivenTensorFill*
valuesR`j`ãå>(Ñ?Â×Q?Zcaffe2_liteFq_bias"GivenTensorFill*
valuesR`j«a¿3ô <–ä…¾Zcaffe2_liteFq_mean"GivenTensorFill*
valuesR`j…Óx?š›?ym?Zcaffe2_liteEq_var"GivenTensorFill*
valuesR`jí‡å>:ôE?Ì‚ì>Zcaffe2_liteBwBbBp_scaleBp_biasBp_meanBp_varBq_scaleBq_biasBq_meanBq_var 