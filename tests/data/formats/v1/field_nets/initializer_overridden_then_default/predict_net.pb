
predict$
x
wty"BatchMatMulZcaffe2_lite:x:w:wtBy ª
x"

ª
w"

0²
y"

