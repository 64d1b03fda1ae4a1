import numpy as np
import pytest

import skygauge
from skygauge.core.errors import InputError
from skygauge.media import video
from skygauge.media.discovery import find_media
from tests.synthetic.videos import make_translating_frames, write_video


def read_frames(path, every=0.0, interval=None):
    samples = video.read_video(path, every=every, interval=interval, pixels=None, max_pixels=10**8)
    return [sample.frame for sample in samples]


@pytest.fixture(scope="module")
def frames():
    return list(make_translating_frames(1, 90, 30, (192, 128)))


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        *[(suffix, "libx264") for suffix in ("mp4", "mov", "mkv", "avi", "ts", "m2ts")],
        ("avi", "mjpeg"),
        ("gif", "gif"),
        ("webm", "libvpx-vp9"),
    ],
)
def test_read_video_samples_each_container_by_playback_time(frames, tmp_path, suffix, codec):
    path = write_video(tmp_path / f"a.{suffix}", frames, codec=codec)
    sampled = read_frames(path, every=1)
    assert [frame.index for frame in sampled] == [0, 10, 20]
    assert [frame.offset_s for frame in sampled] == pytest.approx([0, 1, 2])
    assert [media.is_video for media in find_media([tmp_path])] == [True]


def test_read_video_continues_across_concatenated_transport_streams(frames, tmp_path):
    path = write_video(tmp_path / "a.ts", frames)
    content = path.read_bytes()
    path.write_bytes(content[188 * 40 :] + 2 * content)  # the first segment has lost its key frame
    assert [frame.offset_s for frame in read_frames(path, every=1)] == pytest.approx([0, 1, 2, 3, 4, 5])


def test_read_video_follows_a_variable_frame_rate(frames, tmp_path):
    path = write_video(tmp_path / "a.mp4", frames[:6], times_ms=[0, 100, 200, 1500, 1600, 4000])
    assert [(frame.index, frame.offset_s) for frame in read_frames(path, every=1)] == [(0, 0), (3, 1.5), (5, 4)]


def test_read_video_takes_offsets_from_the_interval(frames, tmp_path):
    assert [frame.offset_s for frame in read_frames(write_video(tmp_path / "a.mp4", frames), 1, 30)] == [0, 300, 600]


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("quarter_turns", [0, 1, 2, -1])
def test_read_video_applies_the_display_matrix(frames, tmp_path, quarter_turns, is_mirrored):
    stored = np.rot90(frames[0][:, ::-1] if is_mirrored else frames[0], -quarter_turns)
    path = write_video(tmp_path / "a.mp4", [stored] * 2, rotation=90 * quarter_turns, mirror=is_mirrored)
    frame = read_frames(path)[1]
    assert frame.size == (192, 128)
    assert np.abs(frame.rgb.astype(int) - frames[0]).mean() < 6
    assert np.abs(frame.full_gray() - frames[0] @ [0.299, 0.587, 0.114]).mean() < 6


def test_read_video_keeps_an_iphones_utc_offset(frames, tmp_path):
    metadata = {"com.apple.quicktime.creationdate": "2024-06-22T19:30:05-0400"}
    path = write_video(tmp_path / "a.mov", frames[:2], options={"movflags": "use_metadata_tags"}, metadata=metadata)
    assert read_frames(path)[1].time.isoformat() == "2024-06-22T19:30:05.100000-04:00"


@pytest.mark.parametrize(("suffix", "codec"), [("mp4", "libx264"), ("mkv", "mjpeg"), ("avi", "mjpeg"), ("gif", "gif")])
def test_analyze_sequence_gives_a_truncated_videos_frames_and_then_an_error(frames, tmp_path, suffix, codec):
    options = {"movflags": "faststart"} if suffix == "mp4" else {}
    path = write_video(tmp_path / f"a.{suffix}", frames, codec=codec, options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5])
    *records, last = skygauge.analyze_sequence(path, every=1)
    assert records
    assert "error" not in {sky.status for sky in records}
    assert last.status == "error"
    assert "cut short" in last.message


def test_read_video_does_not_follow_a_playlist(frames, tmp_path, monkeypatch):
    write_video(tmp_path / "other.mp4", frames[:2])
    (playlist := tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(InputError, match="not a readable video"):
        read_frames(playlist)
    monkeypatch.setattr(video, "match_magic_bytes", lambda _header: "video")  # so that FFmpeg's whitelist is reached
    with pytest.raises(InputError, match="Invalid argument"):
        read_frames(playlist)


def test_read_video_opens_no_protocol_but_file(frames, tmp_path, monkeypatch):
    import av

    other = write_video(tmp_path / "other.ts", frames[:2])
    open_container = av.open
    monkeypatch.setattr(av, "open", lambda _url, **options: open_container(f"concat:{other}|{other}", **options))
    with pytest.raises(InputError, match="Invalid argument"):
        read_frames(other)
