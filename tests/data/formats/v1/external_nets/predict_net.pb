
predict@
x
rampproduct"FCTransposed*
axisÿÿÿÿÿÿÿÿÿZcaffe2_lite&
product
biassum"AddZcaffe2_lite
sumy"ReluZcaffe2_lite:x:bias:rampBy ª
x"
batch
ª
bias"
0²
y"
batch
€