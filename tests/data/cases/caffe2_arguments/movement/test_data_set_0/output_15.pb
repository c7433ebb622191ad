BGather27J0n×·=«ðÇ=y–H?ßZ¾
µl=5em?ÊcS¿òZ>;r=?ï¥u¿…¡?wu?