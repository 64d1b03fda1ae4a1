"""Labelled data: reading, importing, rendering and splitting by group."""
