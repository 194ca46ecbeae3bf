"""What `fenlei bench` measures: a model file (`local`) or a running server (`remote`)."""
