"""The GOES-19 study: download, matching, patch data sets, training and evaluation."""
