"""Passes that rewrite an ONNX graph in fp16 or int8."""
