"""Expansion of input paths into the photo and video files to analyse."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import PurePath

from skygauge.core.errors import format_exception_message
from skygauge.core.files import PathLike
from skygauge.media.file_types import PHOTO_SUFFIXES, VIDEO_SUFFIXES, detect_format, match_magic_bytes
from skygauge.media.frame import OUTPUT_SIGNATURE

_SIGNATURE_PATTERN = re.compile(OUTPUT_SIGNATURE.encode() + rb"( [0-9a-f]{12})?")
_SIGNATURE_SEARCH_BYTES = 1024
# Partial downloads have valid magic bytes, and closing a database's file would drop SQLite's locks on it.
_IGNORED_SUFFIXES = (".tmp", ".part", ".crdownload", ".thm", ".sqlite", ".sqlite-wal", ".sqlite-shm", ".sqlite-journal")
_SNIFFED_FORMATS = ("jpeg", "png", "webp", "bmp", "avif", "heif", "raw", "fits", "video")
# Reduced copies and composites of the frames. @eaDir is Synology's; macOS writes __MACOSX into ZIP files.
_DERIVED_DIRECTORY_PATTERN = re.compile(
    r"@eaDir|__MACOSX|_?thumb(nail)?s?|(video|keogram|startrail)s?[-_]?thumbnails?|keograms?|star[-_ ]?trails?",
    re.IGNORECASE,
)
# The composites that Allsky and indi-allsky write next to the frames.
_DERIVED_FILE_PATTERN = re.compile(r"(keogram|startrails)-\d{8}|allsky-(keogram|startrail)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class MediaFile:
    """A file to analyse."""

    path: str  # as given, or joined to the directory as given
    name: str  # relative to that directory
    is_video: bool = False
    error_message: str | None = None  # set if `path` is a directory that could not be listed


def find_media(
    paths: Iterable[PathLike], *, skip: Iterable[PathLike] = (), exclude: Iterable[str] = ()
) -> Iterator[MediaFile]:
    """Yield the named files, and the media files under the named directories in order of name.

    Under a directory, skygauge's own outputs and the paths that `is_excluded` rejects are omitted.

    Parameters
    ----------
    paths : iterable of path-like
        Files and directories. A named file is yielded whatever its content, unless `exclude` matches it.
    skip : iterable of path-like, default ()
        Files and directories to omit from directory listings, such as the mask and the output directories.
    exclude : iterable of str, default ()
        Glob patterns, as for `is_excluded`.
    """
    skipped_paths = {os.path.abspath(path) for path in skip}
    patterns = _normalize_patterns(exclude)
    for path in dict.fromkeys(os.fspath(path) for path in paths):
        name = os.path.basename(path)
        if os.path.isdir(path):
            yield from _walk_directory(path, "", skipped_paths, patterns, (os.path.realpath(path),))
        elif not _matches_any_pattern(path, name, patterns):
            yield MediaFile(path, name, _is_video(path, _read_signature_bytes(path)))


def is_excluded(path: PathLike, root: PathLike, exclude: Iterable[str] = ()) -> bool:
    """Return whether `find_media([root], exclude=exclude)` omits the file `path` on account of its name.

    Hidden files and directories, thumbnail, keogram and star-trail directories, and the keogram and star-trail
    images of Allsky and indi-allsky are always omitted. Only the components below `root` are tested.

    Parameters
    ----------
    path : path-like
        A file under `root`. It need not exist.
    root : path-like
        The directory that the user named.
    exclude : iterable of str, default ()
        Glob patterns. A pattern is matched against the name of the file and of each directory below `root`. If it
        contains a slash, it is matched against their paths, both relative to `root` and including `root`.
    """
    patterns = _normalize_patterns(exclude)
    parts = PurePath(os.path.relpath(path, root)).parts
    for depth in range(1, len(parts) + 1):
        name = "/".join(parts[:depth])
        if _is_excluded_entry(os.path.join(root, name), name, patterns, is_directory=depth < len(parts)):
            return True
    return False


def inspect_media_file(path: str, name: str) -> MediaFile | None:
    """Return the `MediaFile` for `path`, or None if it is no photo or video, or is an output of skygauge."""
    suffix = os.path.splitext(path)[1].casefold()
    if suffix in _IGNORED_SUFFIXES:
        return None
    content = _read_signature_bytes(path)
    # Other files have TIFF structure or JPEG XL's two magic bytes, so those count only with a photo's suffix.
    is_media = suffix in PHOTO_SUFFIXES or suffix in VIDEO_SUFFIXES or detect_format(path, content) in _SNIFFED_FORMATS
    if not is_media or _SIGNATURE_PATTERN.search(content):
        return None
    return MediaFile(path, name, _is_video(path, content))


def read_output_signature(path: PathLike) -> str | None:
    """Return the signature that skygauge wrote into the file `path`, or None if it has none."""
    match = _SIGNATURE_PATTERN.search(_read_signature_bytes(path))
    return match[0].decode() if match else None


def _walk_directory(
    directory: str, prefix: str, skipped_paths: set[str], patterns: list[str], ancestors: tuple[str, ...]
) -> Iterator[MediaFile]:
    try:
        names = sorted(os.listdir(directory))
    except OSError as error:
        message = f"The directory cannot be read: {format_exception_message(error)}."
        yield MediaFile(directory, prefix, error_message=message)
        return
    for name in names:
        path = os.path.join(directory, name)
        is_directory = os.path.isdir(path)
        if _is_excluded_entry(path, prefix + name, patterns, is_directory=is_directory):
            continue
        if skipped_paths and os.path.abspath(path) in skipped_paths:
            continue
        if not is_directory:
            if media := inspect_media_file(path, prefix + name):
                yield media
        elif (real_path := os.path.realpath(path)) not in ancestors:  # a symbolic link may form a cycle
            yield from _walk_directory(path, f"{prefix}{name}/", skipped_paths, patterns, (*ancestors, real_path))


def _normalize_patterns(exclude: Iterable[str]) -> list[str]:
    return [PurePath(pattern).as_posix() for pattern in ([exclude] if isinstance(exclude, str) else exclude)]


def _is_excluded_entry(path: str, name: str, patterns: list[str], *, is_directory: bool) -> bool:
    basename = os.path.basename(name)
    match_derived = _DERIVED_DIRECTORY_PATTERN.fullmatch if is_directory else _DERIVED_FILE_PATTERN.match
    return basename.startswith(".") or bool(match_derived(basename)) or _matches_any_pattern(path, name, patterns)


def _matches_any_pattern(path: str, name: str, patterns: list[str]) -> bool:
    return any(
        fnmatch(name, pattern) or fnmatch(PurePath(path).as_posix(), pattern) or fnmatch(f"./{name}", pattern)
        if "/" in pattern
        else fnmatch(os.path.basename(name), pattern)
        for pattern in patterns
    )


def _is_video(path: str, content: bytes) -> bool:
    file_type = match_magic_bytes(content)
    return file_type == "video" if file_type else os.path.splitext(path)[1].casefold() in VIDEO_SUFFIXES


def _read_signature_bytes(path: PathLike) -> bytes:
    """Return a file's first bytes, and for a video also its last, where MP4 stores comments."""
    if not os.path.isfile(path):
        return b""
    try:
        with open(path, "rb", buffering=0) as file:
            header = file.read(_SIGNATURE_SEARCH_BYTES)
            if match_magic_bytes(header) != "video":
                return header
            file.seek(max(0, os.path.getsize(path) - _SIGNATURE_SEARCH_BYTES))
            return header + file.read()
    except OSError:  # the decoder reports the cause
        return b""
