"""Matplotlib and Jinja helpers shared by the atlas, the report and the CIE plot."""
