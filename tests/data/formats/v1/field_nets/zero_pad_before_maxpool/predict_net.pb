
predict#
x
padspadded"PadZcaffe2_liteD
paddedy"MaxPool*
kernel_shape00*
strides00Zcaffe2_lite:x:padsBy ª
x"



²
y"



