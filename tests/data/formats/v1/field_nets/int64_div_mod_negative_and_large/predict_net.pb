
predict"
x
dquotient"DivZcaffe2_lite#
x
d	remainder"ModZcaffe2_lite'
x
constantfolded"AddZcaffe2_lite:x:d:constantBquotientB	remainderBfolded ª
x
"
²
quotient
"
²
	remainder
"
²
folded
"
