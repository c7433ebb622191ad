B
ReduceL133JÎ¡_@‰Äˆ@–³@