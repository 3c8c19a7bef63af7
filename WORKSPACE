workspace(name = "shape_zoo")
