"""Attributing photo files to people: by subdirectory, by file name, or by a spreadsheet's photo column."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path, PureWindowsPath

from edgeface.errors import EdgefaceError
from edgeface.management.importing.matching import PersonIndex
from edgeface.management.importing.plan import Action, PlanEntry
from edgeface.management.importing.records import PersonRecord
from edgeface.management.services.enrollment import Photo, hash_photos
from edgeface.site.database import Site
from edgeface.site.name_keys import build_compact_key, build_external_key, build_name_key, clean_name
from edgeface.site.people import Person
from edgeface.vision.image_files import list_photos, list_photos_by_person

MAX_FILES = 500_000
_PHOTO_SUFFIX = re.compile(
    r"(?:\.(?:jpe?g|jfif|png|hei[cf]|webp|avif|tiff?|bmp|gif|jp2|p[gp]m))+$", re.IGNORECASE
)
# Frigate keeps the unidentified faces that it has seen in this subdirectory of its face library.
_FRIGATE_UNLABELLED_DIRECTORY = "train"
_GENERATED_NAME = re.compile(
    r"(?:img|image|dsc[nf]?|pxl|mvimg|photo|picture|pic|scan|screen ?shot|whatsapp image|untitled|unknown"
    r"|default|placeholder|no[ _-]?photo|logo|group|team)(?![^\W\d_])",
    re.IGNORECASE,
)
_COPY_SUFFIX = r"[ _-]+(?:copy|kopie|copie)"
_COUNTER_SUFFIX = (
    r"\s*\(\d{1,2}\)|[ _.-]+(?:\d{1,2}|0\d{2,3}|(?:19|20)\d\d(?:[_-]?\d\d){0,2})|(?<=[^\W\d_]{3})\d"
)
_FILE_SUFFIXES = re.compile(rf"(?:{_COPY_SUFFIX}|{_COUNTER_SUFFIX})$", re.IGNORECASE)
_ID_WORD = r"(?P<id>[^\W\d_]{0,4}-?\d{3,})"
_NAME_WORDS = r"(?P<name>[^\W\d_]\D*?)"
_NAME_WITH_ID = (
    re.compile(rf"{_ID_WORD}[ _.-]+{_NAME_WORDS}"),
    re.compile(rf"{_NAME_WORDS}[ _.-]*[ _.(-](?P<id>[A-Z]{{0,4}}\d{{3,}})\)?"),
)


@dataclass(frozen=True)
class _Identity:
    name: str
    external_id: str | None = None
    is_enrolled: bool = False
    reversed_match: Person | None = None
    """The person whose name has the same words with the last name first."""


def is_photo_name(filename: str) -> bool:
    return _PHOTO_SUFFIX.search(filename) is not None


def read_photo_directory(site: Site, directory: Path) -> tuple[list[PersonRecord], list[PlanEntry]]:
    """Return a record for each person with photos in `directory`, and an entry for each skipped path."""
    index = PersonIndex(site)
    paths_by_subdirectory = list_photos_by_person(directory)
    files = list_photos(directory)
    photo_files = [path for path in files if is_photo_name(path.name)]
    if not (photo_files or paths_by_subdirectory):
        raise EdgefaceError(f"{directory} has no photos and no subdirectories.")
    if len(files) + sum(map(len, paths_by_subdirectory.values())) > MAX_FILES:
        raise EdgefaceError(f"{directory} has over {MAX_FILES:,} files. Split it.")
    skipped = [_skip_path(path, "not a photo") for path in files if not is_photo_name(path.name)]
    # Only the prevailing layout creates people, so that a stray file or an archive subdirectory does not.
    is_flat = len(photo_files) > len(paths_by_subdirectory)
    sources = [(path, [path], is_flat) for path in photo_files]
    sources += [(directory / name, paths, not is_flat) for name, paths in paths_by_subdirectory.items()]
    identified = []
    for path, photo_paths, may_create in sources:
        try:
            is_file = photo_paths == [path]
            identity = _identify_file(index, path) if is_file else _identify_directory(index, path.name)
            identified.append((identity, path, photo_paths, may_create))
        except EdgefaceError as error:
            skipped.append(_skip_path(path, str(error)))
    is_last_name_first = _is_last_name_first([identity for identity, *_ in identified])
    records: dict[tuple[str, str], PersonRecord] = {}
    for identity, path, photo_paths, may_create in identified:
        if (person := identity.reversed_match) and not is_last_name_first:
            skipped.append(_skip_path(path, _describe_possible_match(person)))
        else:
            identity = _build_identity(person) if person else identity
            new_record = PersonRecord(identity.name, identity.external_id, may_create=False)
            record = records.setdefault(_build_identity_key(identity, path in photo_paths), new_record)
            record.may_create |= may_create
            record.photos += hash_photos(Photo(str(photo_path), photo_path) for photo_path in photo_paths)
    return list(records.values()), skipped


def _skip_path(path: Path, reason: str) -> PlanEntry:
    return PlanEntry(str(path), Action.SKIP, (reason,))


def _build_identity(person: Person) -> _Identity:
    return _Identity(person.name, person.external_id, is_enrolled=True)


def _build_identity_key(identity: _Identity, is_file: bool) -> tuple[str, str]:
    if identity.external_id:
        return "id", build_external_key(identity.external_id)
    if is_file and not identity.is_enrolled:
        return "file", build_compact_key(identity.name, keep_accents=True)
    return "name", build_name_key(identity.name)


def _is_last_name_first(identities: Sequence[_Identity]) -> bool:
    """One reversed match may be another person, such as Li Wei and Wei Li. A majority is a convention."""
    reversed_count = sum(identity.reversed_match is not None for identity in identities)
    return reversed_count > max(1, sum(identity.is_enrolled for identity in identities))


def _find_enrolled(index: PersonIndex, text: str) -> _Identity | None:
    """Match `text` as an external id, a name, or a name with that person's id."""
    if person := index.find_by_external_id(text):
        return _build_identity(person)
    if people := index.find_by_name(text):
        return _build_identity(people[0]) if len(people) == 1 else _Identity(text, is_enrolled=True)
    for match in filter(None, (pattern.fullmatch(text) for pattern in _NAME_WITH_ID)):
        candidates = index.find_by_name(match["name"]) + index.find_by_name(
            _move_first_word_last(match["name"])
        )
        if (person := index.find_by_external_id(match["id"])) and person in candidates:
            return _build_identity(person)
    return None


def _move_first_word_last(name: str) -> str:
    first_word, *other_words = re.split(r"[ _.]+", name) if re.search(r"[ _.]", name) else name.split("-")
    return " ".join([*other_words, first_word])


def _find_reversed_match(index: PersonIndex, name: str) -> Person | None:
    people = index.find_by_name(_move_first_word_last(name))
    return people[0] if len(people) == 1 else None


def _identify_directory(index: PersonIndex, directory_name: str) -> _Identity:
    name = clean_name(directory_name)
    if identity := _find_enrolled(index, name):
        return identity
    if name == _FRIGATE_UNLABELLED_DIRECTORY:
        raise EdgefaceError("Frigate keeps unidentified faces in this subdirectory")
    if index.is_like_external_id(name):
        return _Identity("", name)
    return _Identity(name, reversed_match=_find_reversed_match(index, name))


def _identify_file(index: PersonIndex, path: Path) -> _Identity:
    stem = clean_name(_PHOTO_SUFFIX.sub("", path.name))
    while True:
        if identity := _find_enrolled(index, stem):
            return identity
        if index.is_like_external_id(stem):
            return _Identity("", stem)
        if not (shorter_stem := _FILE_SUFFIXES.sub("", stem)) or shorter_stem == stem:
            break
        stem = shorter_stem
    if _GENERATED_NAME.match(stem):
        raise EdgefaceError("the file name is not a person's name or id")
    for match in filter(None, (pattern.fullmatch(stem) for pattern in _NAME_WITH_ID)):
        if person := index.find_by_external_id(match["id"]):
            raise EdgefaceError(f"the id {match['id']} belongs to {person.name}")
        if re.search(r"[ _.,]", match["name"]):
            return _Identity(_format_name(match["name"]), match["id"])
    if re.search(r"\d", stem):
        return _Identity("", stem)
    name = _format_name(stem)
    reversed_match = _find_reversed_match(index, name)
    if not reversed_match and (person := index.find_similar_name(name)):
        raise EdgefaceError(_describe_possible_match(person))
    return _Identity(name, reversed_match=reversed_match)


def _describe_possible_match(person: Person) -> str:
    return f"it may show {person.label}; if so, rename it to that name, and if not, add the person first"


def _format_name(stem: str) -> str:
    """Return `Ann Lee` for `Lee, Ann`, `ann_lee`, `ann.lee` or `ann-lee`."""
    last_name, _, first_name = stem.partition(",")
    name = f"{first_name} {last_name}".replace("_", " ").strip()
    for separator in ".-":
        name = name if " " in name else name.replace(separator, " ")
    return clean_name(name.title() if name.islower() else name)


class PhotoLocator:
    """Resolves the values of a photo column, relative to the spreadsheet's directory."""

    def __init__(self, directory: Path, *, allow_external: bool) -> None:
        self._directory = directory.resolve()
        self._allow_external = allow_external

    def locate_photos(self, photo_names: Iterable[str]) -> list[Photo]:
        photos = []
        for name in photo_names:
            paths = self._find_paths(name)
            if len(paths) != 1:
                photos.append(
                    Photo(name, EdgefaceError("several files have that name" if paths else "no such file"))
                )
            elif paths[0].is_dir():
                photos += [
                    Photo(f"{name}/{path.name}", path)
                    for path in list_photos(paths[0])
                    if self._is_allowed(path)
                ]
            else:
                photos.append(Photo(name, paths[0]))
        return photos

    def _is_allowed(self, path: Path) -> bool:
        with suppress(OSError, ValueError):
            is_inside = self._directory in path.resolve().parents
            return (is_inside or self._allow_external) and (path.is_file() or path.is_dir())
        return False

    def _find_paths(self, name: str) -> list[Path]:
        """Try the path as written, then any path of which it is a suffix or a longer form, in any case."""
        if self._is_allowed(path := self._directory / name.replace("\\", "/")):
            return [path]
        parts = _fold_parts(PureWindowsPath(name).parts)
        return [
            path
            for path_parts, path in self._paths_by_name.get(parts[0] if parts else "", ())
            if all(left == right for left, right in zip(parts[1:], path_parts[1:], strict=False))
            and self._is_allowed(path)
        ]

    @cached_property
    def _paths_by_name(self) -> dict[str, list[tuple[list[str], Path]]]:
        """The photos up to two levels down, by file name with and without its suffix."""
        paths_by_name = defaultdict(list)
        for pattern in ("*", "*/*", "*/*/*"):
            for path in islice(self._directory.glob(pattern), MAX_FILES):
                if is_photo_name(path.name):
                    parts = _fold_parts(path.relative_to(self._directory).parts)
                    for key in (parts[0], _PHOTO_SUFFIX.sub("", parts[0])):
                        paths_by_name[key].append((parts, path))
        return paths_by_name


def _fold_parts(parts: Sequence[str]) -> list[str]:
    """Return the path components last first, without case or differences in Unicode encoding."""
    return [unicodedata.normalize("NFC", part).casefold() for part in reversed(parts)]
