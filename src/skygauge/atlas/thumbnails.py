"""Thumbnails of photos and video frames, as JPEG data URLs for the atlas page."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress

from skygauge.core.errors import InputError
from skygauge.core.progress import track_progress
from skygauge.drawing.overlay import encode_data_url
from skygauge.media.file_types import detect_file_type
from skygauge.media.frame import MAX_PIXELS
from skygauge.media.photos import read_photo
from skygauge.media.video import read_video

THUMBNAIL_PIXELS = 200 * 130
MAX_THUMBNAIL_COUNT = 5000  # about 30 MB of HTML


def read_thumbnails(frames: Sequence[tuple[str, int]]) -> list[str | None]:
    """Return a thumbnail for each of the first `MAX_THUMBNAIL_COUNT` frames, and None for the others.

    Each file is decoded once. The thumbnail is also None if the file is missing or unreadable, and if a frame occurs
    more than once: the file was then overwritten between the records, so it shows at most one of them.

    Parameters
    ----------
    frames : sequence of (str, int)
        The path of a photo or video, and the frame's index. The index is ignored for a photo.
    """
    occurrence_counts = Counter(frames)
    indices_by_path = defaultdict(set)
    for path, index in frames[:MAX_THUMBNAIL_COUNT]:
        if occurrence_counts[path, index] == 1:
            indices_by_path[path].add(index)
    thumbnails = {
        path: _read_file_thumbnails(path, indices)
        for path, indices in track_progress(indices_by_path.items(), "Reading thumbnails")
    }
    return [thumbnails.get(path, {}).get(index) for path, index in frames]


def _read_file_thumbnails(path: str, indices: Collection[int]) -> dict[int, str]:
    thumbnails = {}
    with suppress(InputError):  # the frames before a video's damage keep their thumbnails
        if detect_file_type(path) != "video":
            rgb = read_photo(path, pixels=THUMBNAIL_PIXELS).rgb
            return dict.fromkeys(indices, encode_data_url(rgb, THUMBNAIL_PIXELS))
        sampled_frames = read_video(path, every=0, interval=None, pixels=THUMBNAIL_PIXELS, max_pixels=MAX_PIXELS)
        for sampled_frame in sampled_frames:
            if sampled_frame.frame.index in indices:
                thumbnails[sampled_frame.frame.index] = encode_data_url(sampled_frame.frame.rgb, THUMBNAIL_PIXELS)
            if len(thumbnails) == len(indices):
                break
    return thumbnails
