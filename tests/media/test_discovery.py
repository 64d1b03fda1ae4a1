import pytest

from skygauge.media.discovery import find_media, is_excluded

FRAMES = ["a.jpg", "dark-1.jpg", "night/b.jpg", "night/raw/c.png", "thumbs-up/d.jpg"]
DERIVED = [
    ".cache/a.jpg",
    "night/Thumbnails/b.jpg",
    "night/keogram/keogram.jpg",
    "night/startrails/e.jpg",
    "night/keogram-20240622.jpg",
    "allsky-startrail_ccd1_20240622_night.jpg",
]


@pytest.fixture
def root(tmp_path):
    for name in FRAMES + DERIVED:
        path = tmp_path / "darksite" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return tmp_path / "darksite"


@pytest.mark.parametrize(
    ("exclude", "omitted"),
    [
        ([], []),
        (["*dark*"], ["dark-1.jpg"]),
        ("*.png", ["night/raw/c.png"]),
        (["raw/", "a.jpg"], ["night/raw/c.png", "a.jpg"]),
        (["./night/raw/*"], ["night/raw/c.png"]),
        (["**/night/**"], ["night/b.jpg", "night/raw/c.png"]),
        (["*/darksite/night/raw"], ["night/raw/c.png"]),
    ],
)
def test_find_media_and_is_excluded_omit_the_same_files(root, exclude, omitted):
    expected = [name for name in FRAMES if name not in omitted]
    assert [media.name for media in find_media([root], exclude=exclude)] == expected
    assert [name for name in FRAMES + DERIVED if not is_excluded(root / name, root, exclude)] == expected


def test_find_media_includes_derived_images_that_are_named(root):
    paths = [root / "night/Thumbnails", root / "night/keogram-20240622.jpg"]
    assert [media.name for media in find_media(paths)] == ["b.jpg", "keogram-20240622.jpg"]
    assert not is_excluded(paths[0] / "b.jpg", paths[0])


def test_find_media_applies_exclude_to_named_files(root):
    assert [media.name for media in find_media([root / "dark-1.jpg", root / "a.jpg"], exclude=["dark*"])] == ["a.jpg"]
