"""How MATLAB's v7.3 files use HDF5."""

import h5py
import numpy as np

from robodyn.logs.formats.source import MAX_NAMES, strings

INTERNAL_GROUPS = ("#refs#", "#subsystem#")


def matlab_class(dataset: h5py.Dataset) -> str | None:
    """Such as "double" or "cell", or None if MATLAB did not write the dataset."""
    return strings(dataset.attrs["MATLAB_class"])[0] if "MATLAB_class" in dataset.attrs else None


def matlab_shape(dataset: h5py.Dataset) -> tuple[int, ...]:
    """The shape as MATLAB saw it: it stores columns first, and has no plain vectors."""
    return tuple(size for size in dataset.shape[::-1] if size != 1)


def is_empty(dataset: h5py.Dataset) -> bool:
    """An empty array is stored as the list of its dimensions."""
    return bool(np.any(dataset.attrs.get("MATLAB_empty", 0)))


def matlab_strings(dataset: h5py.Dataset) -> list[str]:
    """The rows of a character array, or the strings in a cell array. Anything else has none."""
    if not isinstance(dataset, h5py.Dataset) or dataset.is_virtual or dataset.external or is_empty(dataset):
        return []
    if matlab_class(dataset) == "char" and dataset.size < 100 * MAX_NAMES:
        return [
            row.astype("<u2").tobytes().decode("utf-16-le").strip(" \0")
            for row in np.atleast_2d(dataset[()].T)
        ]
    if h5py.check_ref_dtype(dataset.dtype) and dataset.size < MAX_NAMES:
        cells = [dataset.file[reference] for reference in np.ravel(dataset[()])]
        return [text for cell in cells if matlab_class(cell) == "char" for text in matlab_strings(cell)]
    return []
