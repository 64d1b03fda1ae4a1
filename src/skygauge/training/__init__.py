"""The task-independent training loop, recipes, losses and ONNX export. Requires the train extra."""
