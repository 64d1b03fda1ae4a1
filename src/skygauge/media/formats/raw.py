"""DNG and camera raw files, through LibRaw."""

from typing import BinaryIO

from skygauge.core.arrays import Array
from skygauge.media.formats.stored_image import Metadata, StoredImage, require_astro_extra
from skygauge.media.frame import check_image_size

_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # EXIF's value for each of LibRaw's `flip` codes
_UNSET_YEAR = 1970  # LibRaw gives Unix time 0 for a file with no time


def open_raw(file: BinaryIO, max_pixels: int) -> StoredImage:
    """Parse the header of a raw file, or raise `InputError`. It decodes to linear sRGB at the camera's white point."""
    require_astro_extra("a camera raw image")
    import rawpy

    raw = rawpy.RawPy()
    file.seek(0)
    raw.open_buffer(file)
    sizes = raw.sizes
    check_image_size((sizes.raw_width, sizes.raw_height), max_pixels)

    def decode(reduction: int) -> Array:
        with raw:
            pixels = raw.postprocess(
                half_size=reduction > 1,
                demosaic_algorithm=rawpy.DemosaicAlgorithm.LINEAR,
                use_camera_wb=True,
                no_auto_bright=True,
                gamma=(1, 1),
                output_bps=16,
                user_flip=0,
            )
        return pixels[..., 0] if pixels.shape[2] == 1 else pixels

    time = raw.other.timestamp
    metadata = Metadata(orientation=_ORIENTATIONS[sizes.flip & 7], time=time if time.year > _UNSET_YEAR else None)
    return StoredImage(size=(sizes.width, sizes.height), decode=decode, encoding="sensor", metadata=metadata)
