"""Print the cloudiest frame among some photos, videos or directories, and save its overlay."""

import sys

from PIL import Image

import skygauge

measured = (sky for sky in skygauge.analyze_many(sys.argv[1:]) if sky.cloud_cover is not None)
cloudiest = max(measured, key=lambda sky: sky.cloud_cover)
print(f"{cloudiest.source}, frame {cloudiest.frame}: {cloudiest.cloud_cover:.0%}")
Image.fromarray(cloudiest.overlay()).save("cloudiest.jpg")
