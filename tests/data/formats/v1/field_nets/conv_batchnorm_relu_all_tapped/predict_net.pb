
predict
x
wconv"ConvZcaffe2_liteV
conv
p_scale
p_bias
p_mean
p_varnormed"	SpatialBN*
epsilonoƒ:Zcaffe2_lite
normedy"ReluZcaffe2_lite:x:w:p_scale:p_bias:p_mean:p_varByBconvBnormed ª
x"



²
y"



²
conv"



²
normed"



