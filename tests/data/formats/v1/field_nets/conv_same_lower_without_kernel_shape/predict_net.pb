
predictF
x
w
by"Conv*
auto_pad"
SAME_LOWER*
strides00Zcaffe2_lite:x:w:bBy ª
x"


h
w²
y"


oh
ow