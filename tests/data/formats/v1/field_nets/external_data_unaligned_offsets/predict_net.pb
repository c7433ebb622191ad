
predict:
x
w
by"FCTransposed*
axisÿÿÿÿÿÿÿÿÿZcaffe2_lite:x:w:bBy ª
x"

²
y"

