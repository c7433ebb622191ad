
init 