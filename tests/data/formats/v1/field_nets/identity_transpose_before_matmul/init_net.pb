
init‡w"GivenTensorFill*d
valuesRZ`jP^<W¿2<Ø<BŠÉ¾?e¯¿SBã¾V|¾S¿àc5¿_N?Ã?ÁÖC¾.=K¿~Å9¿Úë½¼Po¿~µ>@Q~>Òù¿yw¾Zcaffe2_liteIb"GivenTensorFill*&
valuesR`j“ƒ?,\Ñ¾jvS¿3“r?yÛK?Zcaffe2_liteBwBb 