
predict†
x
empty
empty
sizesy"Resize*,
coordinate_transformation_mode"
asymmetric*
mode"nearest*
nearest_mode"floorZcaffe2_lite:x:empty:sizesBy ª
x"



	²
y"



