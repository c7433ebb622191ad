
predict!
x1
w
bc1"ConvZcaffe2_liteP
c1
p_scale
p_bias
p_mean
p_vary1"	SpatialBN*
epsilonoƒ:Zcaffe2_lite!
x2
w
bc2"ConvZcaffe2_liteP
c2
q_scale
q_bias
q_mean
q_vary2"	SpatialBN*
epsilonoƒ:Zcaffe2_lite:x1:x2:w:b:p_scale:p_bias:p_mean:p_var:q_scale:q_bias:q_mean:q_varBy1By2 ª
x1"



ª
x2"



²
y1"



²
y2"



