
init–w"GivenTensorFill*ò
valuesRç`jØaâ??(¥Œ> ç>gC¾±ck½ßnÀ>‚.ß<N¦ê¾Éå#?§G?c?+¿@Ò$?~¤y¿[”«>ì×c?É\í¾= ¿•@¿ªrî¾Ö»»€ò,¿á%³>‰?L×\½|£o¿Uô¾þ¿ö[°¾Ë6S?þ³z¿Ðý†>ý=à°d¿Çn>‘´í=Ò38¿Ÿ3}¿­E¿œ):?,n"?jFV¿Ÿ¿¿‚À"?51<¾›¯7?‘0?¥g¿@…?¶²>hW^?Ÿ¼Ú†J¿‚1X¾ýõa?Zcaffe2_liteGp_scale"GivenTensorFill*
valuesR`j†€¿çÁ>?‹ûi¿Zcaffe2_liteFp_bias"GivenTensorFill*
valuesR`j#ö?¾_ä?ArV?Zcaffe2_liteFp_mean"GivenTensorFill*
valuesR`jßs?B¿É¿Zcaffe2_liteEp_var"GivenTensorFill*
valuesR`j%R¾=`8e=6OÂ>Zcaffe2_liteBwBp_scaleBp_biasBp_meanBp_var 