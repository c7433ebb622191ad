
predict+
xdefault_axis/Shape"ShapeZcaffe2_lite9
xdefault_axis/Flatten"Flatten*
axisZcaffe2_liteU
default_axis/Flattendefault_axis/Softmax"Softmax*
axisÿÿÿÿÿÿÿÿÿZcaffe2_lite]
default_axis/Softmax
default_axis/Shapedefault_axis"Reshape*
	allowzeroZcaffe2_lite$
xaxis2/Shape"ShapeZcaffe2_lite2
xaxis2/Flatten"Flatten*
axisZcaffe2_liteG
axis2/Flattenaxis2/Softmax"Softmax*
axisÿÿÿÿÿÿÿÿÿZcaffe2_liteH
axis2/Softmax
axis2/Shapeaxis2"Reshape*
	allowzeroZcaffe2_lite:xBdefault_axisBaxis2 ª
x"



²"
default_axis"



²
axis2"



