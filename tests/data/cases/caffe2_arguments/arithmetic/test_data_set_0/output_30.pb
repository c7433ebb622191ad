B
ReduceL234JU‹Æ?)Ü?94Ø?