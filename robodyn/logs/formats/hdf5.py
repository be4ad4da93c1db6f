"""HDF5 files: any tree of datasets, compound tables, MATLAB v7.3, and robodyn's own log format."""

import posixpath
from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict
from typing import Any

import h5py
import numpy as np

from robodyn.errors import InputError
from robodyn.logs.formats.matlab_hdf5 import (
    INTERNAL_GROUPS,
    is_empty,
    matlab_class,
    matlab_shape,
    matlab_strings,
)
from robodyn.logs.formats.source import MAX_NAMES, Source, holds_joint_names, numeric_parts, strings
from robodyn.logs.layout import SIGNALS
from robodyn.logs.log_file import LOG_FILE, LogHeader
from robodyn.storage.kinds import stored_kind


def hdf5_source(file: h5py.File) -> Source:
    paths, remarks = _datasets(file)
    settings: dict[str, Any] = {}
    shapes, units = {}, {}
    locations = {}  # the dataset and the field that hold each array
    for name, path in paths.items():
        dataset = file[path]
        if dataset.is_virtual or dataset.external:
            remarks.append(f"{name} is stored in other files, which are not followed")
        elif dataset.shape is None or is_empty(dataset):
            continue
        elif "MATLAB_object_decode" in dataset.attrs:
            remarks.append(f"{name} is a MATLAB {matlab_class(dataset)}, which only MATLAB can read")
        elif matlab_class(dataset) in ("char", "cell"):
            if holds_joint_names(name) and (names := matlab_strings(dataset)):
                settings.setdefault("joint_names", names)
        elif h5py.check_string_dtype(dataset.dtype):
            if holds_joint_names(name) and dataset.ndim == 1 and dataset.size < MAX_NAMES:
                settings.setdefault("joint_names", strings(dataset[()]))
        else:
            whole = matlab_shape(dataset) if matlab_class(dataset) else dataset.shape
            for part, shape in numeric_parts(name, whole, dataset.dtype).items():
                shapes[part] = shape
                locations[part] = (path, part[len(name) + 1 :])
            if len(unit := strings(dataset.attrs.get("units", dataset.attrs.get("unit", [])))) == 1:
                units[name] = unit[0]

    def load(names: Collection[str], rows: slice | tuple = ()) -> dict[str, np.ndarray]:
        by_dataset: dict[str, dict[str, str]] = defaultdict(dict)
        for name in names:
            by_dataset[locations[name][0]][name] = locations[name][1]
        arrays = {}
        for path, parts in by_dataset.items():
            dataset = file[path]
            values = (dataset.fields([*{*parts.values()}]) if dataset.dtype.names else dataset)[rows]
            values = values.T if "MATLAB_class" in dataset.attrs else values
            for name, part in parts.items():
                shape = (-1, *shapes[name][1:]) if rows else shapes[name]
                arrays[name] = (values[part] if part else values).reshape(shape)
        return arrays

    if "joint_names" in file.attrs:
        settings["joint_names"] = strings(file.attrs["joint_names"])
    if stored_kind(file):
        kind = f"robodyn log, version {LOG_FILE.stored_version(file)}"
        header, _ = LOG_FILE.contents(file, {})
        layout = _own_layout(file, header)
        flaws = header.stored_flaws()
        return Source(
            kind, shapes, load, layout, remarks=remarks, load_rows=load, flaws=flaws, converted=True
        )
    by_rows = not any("MATLAB_class" in file[path].attrs for path, _ in locations.values())
    return Source("HDF5", shapes, load, settings, units, remarks=remarks, load_rows=load if by_rows else None)


def _datasets(file: h5py.File) -> tuple[dict[str, str], list[str]]:
    """The path of each dataset by each of its names, found without ever leaving the file."""
    paths = {}
    aliases = {}
    remarks = []
    groups = [("", file)]
    seen = {file.id}
    for prefix, group in groups:
        for key in group:
            name = f"{prefix}{key}"
            link = group.get(key, getlink=True)
            if isinstance(link, h5py.SoftLink):
                aliases[name] = posixpath.normpath(posixpath.join("/", prefix, link.path)).lstrip("/")
            elif not isinstance(link, h5py.HardLink):
                remarks.append(f"{name} is a link to another file, which is not followed")
            elif isinstance(item := group[key], h5py.Dataset):
                paths[name] = name
            elif isinstance(item, h5py.Group) and item.id not in seen and key not in INTERNAL_GROUPS:
                seen.add(item.id)
                groups.append((f"{name}/", item))
    # A soft link may lead through an external one, so it counts only if it names a dataset found above.
    return paths | {name: target for name, target in aliases.items() if target in paths}, remarks


def _own_layout(file: h5py.File, header: LogHeader) -> dict[str, Any]:
    if "q" not in file:
        raise InputError("the log is damaged: it has no dataset q")
    layout: dict[str, Any] = {name: name if name in file else "" for name in SIGNALS}
    layout |= {key: value for key, value in asdict(header).items() if value is not None and "flaw" not in key}
    layout |= {key: strings(layout[key]) for key in ("joint_names", "joint_types", "effort_units")}
    layout.pop("origin", None)
    if not layout.pop("types_stated"):
        del layout["joint_types"]
    return layout | {"transposed": False, "effort": strings(header.effort)[0]}
