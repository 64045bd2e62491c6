"""YOLO's `data.yaml`, which names the classes and each split's folders or lists."""

import io
import posixpath
import re
from collections.abc import Collection, Mapping
from posixpath import basename, dirname, join
from typing import Any

from ruamel.yaml import YAML, YAMLError

from rkm.io.layouts.placement import Placement
from rkm.io.layouts.records import Lines, RecordFile, export_records
from rkm.io.layouts.references import Finder, is_local, relative
from rkm.io.layouts.tree import Tree, grouped
from rkm.io.layouts.words import SPLITS, TEST, TRAIN, VAL, family_of, role_in, role_of
from rkm.io.names import folded

MAX_CHARACTERS = 2**22  # The names of 21,000 classes take a tenth of this.
USUAL_NAMES = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
SPLIT_KEYS = (TRAIN, VAL, "valid", "validation", TEST)
CLASSES_KEY = re.compile(r"""^\W*(names|nc)["']?\s*:""", re.MULTILINE)
DARKNET_PATH = re.compile(r"^(\s*(?:train|valid|names)\s*=\s*)(.*?)(?=\s*$)", re.MULTILINE)


class Settings:
    """One such file. Its paths are sought in the set, since they are often another machine's."""

    def __init__(self, tree: Tree, name: str) -> None:
        self.tree = tree
        self.name = name
        self.splits: dict[str, str] = {}  # each image's
        self.folders: set[str] = set()  # the folders and lists that it names
        self.lists: dict[str, RecordFile] = {}
        self.notes: list[str] = []
        self._places: dict[str, str] = {}  # the folder or list that each of its paths means
        content = self._load()
        self.classes = self._classes(content)
        shape = content.get("kpt_shape")
        is_pose = isinstance(shape, list) and all(isinstance(side, int) for side in shape)
        self.n_pose_values: int = shape[0] * shape[-1] if is_pose and shape else 0
        for key in SPLIT_KEYS:
            for path in self._paths(content, key):
                self._add_split(role_of(key), path, str(content.get("path") or ""))
        families = set(map(family_of, self.lists))
        for other in tree.ending_in(".txt") if families else ():
            if other not in self.lists and family_of(other) in families:
                self.splits = dict.fromkeys(self._read_list(other), role_in(other)) | self.splits

    def export(self, placement: Placement, is_alone: bool) -> dict[str, bytes]:
        """Return this file and its lists. Its paths start from its own folder."""
        if placement.is_list:
            return export_records(self.lists, placement)
        content = self._load()
        content.pop("path", None)  # Without it, Ultralytics starts from the file's own folder.
        if placement.splits:
            # Another file may describe another set in the same folder, with other classes.
            own = placement.splits.keys() if is_alone else self.splits.keys()
            return with_new_splits(self.name, content, placement, own)
        for key in SPLIT_KEYS:
            paths = [self._exported(path) for path in self._paths(content, key)]
            if paths != self._paths(content, key):
                left = [path for path in paths if path]
                content[key] = left if len(left) > 1 else next(iter(left), None)
        return export_records(self.lists, placement) | {self.name: _dumped(content)}

    def _load(self) -> dict[Any, Any]:
        try:
            text = self.tree.read_text(self.name, "strict")
            if len(text) > MAX_CHARACTERS:
                raise ValueError(f"it has over {MAX_CHARACTERS:,} characters, the limit")
            content = _yaml().load(text)
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            place = f"line {mark.line + 1}" if mark else "it"
            cause = f"{place} is no YAML ({getattr(error, 'problem', None) or 'unreadable text'})"
            raise self.tree.broken(self.name, cause) from None
        except (OSError, ValueError, RecursionError) as error:
            raise self.tree.broken(
                self.name, getattr(error, "strerror", None) or str(error)
            ) from None
        if not isinstance(content, dict):
            raise self.tree.broken(self.name, "it has no keys such as `train:` and `names:`")
        return content

    def _classes(self, content: Mapping[Any, Any]) -> dict[str, str]:
        """Return each class's name by its number."""
        names, count = content.get("names"), content.get("nc")
        if names is None and isinstance(count, int):
            names = range(min(count, MAX_CHARACTERS))
        elif not isinstance(names, list | dict | None):
            raise self.tree.broken(self.name, "`names` is no list of classes")
        pairs = list(names.items() if isinstance(names, dict) else enumerate(names or ()))
        if any(isinstance(each, list | tuple | dict) for pair in pairs for each in pair):
            raise self.tree.broken(self.name, "`names` holds more than names")
        return {str(number): str(name) for number, name in pairs}

    def _paths(self, content: Mapping[Any, Any], key: str) -> list[str]:
        given = content.get(key) or []
        paths = given if isinstance(given, list) else [given]
        if not all(isinstance(path, str) for path in [*paths, content.get("path") or ""]):
            raise self.tree.broken(self.name, f"`{key}` or `path` is no path")
        return [str(path) for path in paths]

    def _add_split(self, split: str, path: str, root: str) -> None:
        if path not in self._places:
            place = self._place(path.replace("\\", "/"), root.replace("\\", "/"))
            # A folder that the set lacks, such as `test/images`, may end as another split's does.
            rivals = [other for other in self._places if self._places[other] == place]
            if place is None or (rivals and posixpath.normpath(path) not in (place, *rivals)):
                self.notes.append(f"{self.name} names {path!r}, which is not in the set.")
                return
            self._places[path] = place
        place = self._places[path]
        if place in self.tree.others:
            images = self._read_list(place)
        else:
            self.folders.add(place)
            images = [name for name in self.tree.images if name.startswith(join(place, ""))]
        self.splits = dict.fromkeys(images, split) | self.splits

    def _read_list(self, name: str) -> list[str]:
        file = self.lists[name] = Lines(self.tree, name)
        file.resolve({"0": Finder(self.tree, self.tree.images)})
        return list(filter(None, file.images))

    def _place(self, path: str, root: str) -> str | None:
        """Return the folder or list that a path means. Roboflow puts a needless `../` before it."""
        folders = {
            x.rsplit("/", up)[0] for x in self.tree.by_folder for up in range(x.count("/") + 1)
        }
        known = {folded(name): name for name in (*folders, *self.tree.ending_in(".txt"))} | {
            ".": ""
        }
        parts = posixpath.normpath(join(root, path)).split("/")
        endings = ["/".join(parts[start:]) for start in range(len(parts))]
        for ending in endings:
            for folder in (dirname(self.name), ""):
                key = folded(posixpath.normpath(join(folder, ending)))
                if key in known and ending:
                    return known[key]
        deeper = [x for x in known.values() if x.endswith(f"/{posixpath.normpath(path)}")]
        return deeper[0] if len(deeper) == 1 else None

    def _exported(self, path: str) -> str | None:
        if path in self._places:
            return relative(self._places[path], dirname(self.name))
        return path if is_local(path) else None


def find_settings(tree: Tree) -> list[Settings]:
    """Return the YAML files that name classes, those with the usual names first."""
    names = [x for x in tree.ending_in(".yaml", ".yml") if _is_settings(tree, x)]
    names.sort(key=lambda name: basename(name).lower() not in USUAL_NAMES)
    return [Settings(tree, name) for name in names]


def with_new_splits(
    name: str, content: dict[Any, Any], placement: Placement, images: Collection[str]
) -> dict[str, bytes]:
    """Return a file that names each split's folder or, where it has none of its own, a new list."""
    lists = {}
    by_split = grouped(
        (split, placement.names[x]) for x, split in placement.splits.items() if x in images
    )
    for key in set(SPLIT_KEYS) - by_split.keys():
        content.pop(key, None)
    for split in filter(by_split.__contains__, SPLITS):
        place = posixpath.commonpath([dirname(image) for image in by_split[split]])
        below = sum(placement.names[x].startswith(join(place, "")) for x in placement.splits)
        if below > len(by_split[split]):
            place = join(dirname(name), f"{placement.word(split)}.txt")
            lists[place] = _list_of(by_split[split], dirname(name))
        content[split] = relative(place, dirname(name))
    return lists | {name: _dumped(content)}


def darknet_files(tree: Tree, name: str, placement: Placement) -> dict[str, bytes]:
    """Return Darknet's `obj.data`, with its paths from its own folder, and a new split's lists."""
    finder, folder = Finder(tree, tree.files), dirname(name)

    def replaced(found: re.Match[str]) -> str:
        (reference,) = finder.resolve([found[2]], name)
        return found[1] + relative(reference.name, folder) if reference else found[0]

    text, lists = DARKNET_PATH.sub(replaced, tree.read_text(name)), {}
    by_split = grouped((split, placement.names[x]) for x, split in placement.splits.items())
    if by_split:
        text = re.sub(r"(?m)^\s*(train|valid)\s*=.*\n?", "", text).rstrip() + "\n"
        for key, split in {"train": TRAIN, "valid": VAL if VAL in by_split else TEST}.items():
            text += f"{key} = {placement.word(split)}.txt\n"
            lists[join(folder, f"{placement.word(split)}.txt")] = _list_of(by_split[split], folder)
    return lists | {name: text.encode(errors="surrogateescape")}


def _list_of(images: list[str], folder: str) -> bytes:
    return "".join(f"./{relative(x, folder)}\n" for x in images).encode(errors="surrogateescape")


def _is_settings(tree: Tree, name: str) -> bool:
    """Return whether a YAML file is a set's. That of a network has `nc` too, but no `train`."""
    text = tree.start_of(name, MAX_CHARACTERS)
    has_keys = [bool(CLASSES_KEY.search(text)), bool(re.search(r"\b(train|val)\W?\s*:", text))]
    return all(has_keys) or (any(has_keys) and basename(name).lower() in USUAL_NAMES)


def _dumped(content: dict[Any, Any]) -> bytes:
    text = io.BytesIO()
    _yaml().dump(content, text)
    return text.getvalue()


def _yaml() -> YAML:
    """Return a parser that keeps comments, order and unknown keys, and runs no tag's code."""
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.allow_duplicate_keys = True
    yaml.width = MAX_CHARACTERS
    return yaml
