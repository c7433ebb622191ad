
predict<
x
y/forward/Wy/forward/gates"FC*
axisZcaffe2_lite¼
y/forward/gatesy/forward/Yy/forward/Y_h"RecurrentNetwork*Ü
step_netBÏ
y/forward/step:
y/forward/h
y/forward/Ry/forward/r_t"FCZcaffe2_liteS
y/forward/x_t
y/forward/r_t
y/forward/hy/forward/next_h"GRUUnitZcaffe2_lite:y/forward/x_t:y/forward/hBy/forward/next_h*
hidden_sizeZcaffe2_lite2
y/forward/Y
y/axis1y"
ExpandDimsZcaffe2_lite4
y/forward/Y_h
y/axis0h"
ExpandDimsZcaffe2_lite:x:y/forward/W:y/forward/R:y/axis1:y/axis0ByBh ª
x"


²
y"



²
h"


