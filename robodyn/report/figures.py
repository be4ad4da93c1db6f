"""What all figures share: their style, and how they are written."""

import base64
import io
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from robodyn.storage.atomic import PathArg
from robodyn.storage.kinds import PICTURE_MARK
from robodyn.storage.replacing import result_path

LINE = "#08519c"
STYLE: dict = {
    "text.parse_math": False,  # joint names are text, whatever they hold
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


def save_figure(path: PathArg, figure: Figure, overwrite: bool) -> None:
    """As PNG, PDF or SVG, as the suffix says."""
    drawn = io.BytesIO()  # Matplotlib's PDF writer hides a full disk behind errors of its own
    figure.savefig(drawn, format=Path(path).suffix[1:], dpi=110, metadata={"Creator": PICTURE_MARK})
    with result_path(path, overwrite) as scratch:
        scratch.write_bytes(drawn.getbuffer())


def picture_of(figure: Figure) -> str:
    """As a PNG of 256 colours in Base64, whose size does not depend on the log's."""
    drawn, small = io.BytesIO(), io.BytesIO()
    figure.savefig(drawn, format="png", dpi=150)
    Image.open(drawn).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(small, "png")
    return base64.b64encode(small.getvalue()).decode()
