BStopGradient37J`«ðÇ=šZÜ>›uR>n×·=ßZ¾De•>¤ÿ½y–H?5em?7¶n¾ü\?
µl=òZ>ÍçY?)¡[¿ÊcS¿ï¥u¿&M*?j?;r=?wu?P+?ÑÇ½…¡?