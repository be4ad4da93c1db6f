"""Changes to an XML document that keep its comments and its indentation."""

from collections.abc import Collection, Sequence
from typing import Any
from xml.dom.minidom import Document, Element, Text

import numpy as np


def attribute_text(value: Any) -> str:
    return value if isinstance(value, str) else " ".join(f"{number + 0.0:.12g}" for number in np.ravel(value))


def unused_name(name: str, taken: Collection[str], suffix: str = "_") -> str:
    while name in taken:
        name += suffix
    return name


def root_of(document: Document) -> Element:
    assert document.documentElement is not None
    return document.documentElement


def children(parent: Element, *tags: str) -> list[Element]:
    return [child for child in parent.childNodes if isinstance(child, Element) and child.tagName in tags]


def remove(element: Any) -> None:
    """With the indentation before it."""
    if isinstance(before := element.previousSibling, Text) and before.data.isspace():
        element.parentNode.removeChild(before)
    element.parentNode.removeChild(element)


def first_child(parent: Any, tag: str) -> Element:
    """The parent's element of this kind. If it has none, a new one at its start, indented like the others."""
    if found := children(parent, tag):
        return found[0]
    return _new_child(parent, tag, parent.firstChild)


def last_child(parent: Any, tag: str) -> Element:
    """A new element at the parent's end."""
    return _new_child(parent, tag, parent.lastChild if isinstance(parent.lastChild, Text) else None)


def _new_child(parent: Any, tag: str, successor: Any) -> Element:
    document, before = parent.ownerDocument, parent.previousSibling
    indent = "\n" + (before.data.rpartition("\n")[2] if isinstance(before, Text) else "")
    if not parent.hasChildNodes():
        successor = parent.appendChild(document.createTextNode(indent))
    element = parent.insertBefore(document.createElement(tag), successor)
    parent.insertBefore(document.createTextNode(f"{indent}  "), element)
    return element


def numbers(element: Element, attribute: str, default: Sequence[float]) -> np.ndarray:
    return np.array(element.getAttribute(attribute).split() or default, dtype=float)


def put(parent: Element, tag: str, **attributes: Any) -> Element:
    """Set attributes of the parent's `first_child` of this kind."""
    set_values(element := first_child(parent, tag), **attributes)
    return element


def set_values(element: Element, /, **attributes: Any) -> None:
    for name, value in attributes.items():
        element.setAttribute(name, attribute_text(value))


def unset(element: Element, *attributes: str) -> None:
    """Those of them that it has."""
    for name in filter(element.hasAttribute, attributes):
        element.removeAttribute(name)
