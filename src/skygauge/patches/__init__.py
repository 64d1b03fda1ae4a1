"""The APEX patch classifier: features, inference, data sets, training and evaluation."""
