
predictI
boxes
scores
most
iou
floorpicked"NonMaxSuppressionZcaffe2_lite1
picked
twoids"Gather*
axisZcaffe2_lite)
boxes
zerotable"GatherZcaffe2_lite'
table
idskept"GatherZcaffe2_lite=
kept
w
by"FCTransposed*
axisÿÿÿÿÿÿÿÿÿZcaffe2_lite:boxes:scores:most:iou:floor:two:zero:w:bBidsBy ª
boxes"


ª
scores"


²
ids
"
n²
y"	
n
