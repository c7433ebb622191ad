
predict
x
limity"MinZcaffe2_lite
ytwin"CopyZcaffe2_lite
ydropped"CopyZcaffe2_lite:x:limitByBtwinBdroppedBlimitBx ª
x"

²
y"

²
twin"

²
dropped"

²
limit"
²
x"

