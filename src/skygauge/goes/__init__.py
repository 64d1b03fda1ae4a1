"""Cloud masks for thermal satellite scenes: GOES ABI files, CF NetCDF, GeoTIFF and xarray objects."""
