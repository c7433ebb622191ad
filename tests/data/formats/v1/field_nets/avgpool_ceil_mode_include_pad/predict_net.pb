
predicty
xy"AveragePool*
	ceil_mode*
count_include_pad*
kernel_shape00*
pads0000*
strides00Zcaffe2_lite:xBy ª
x"



²
y"



