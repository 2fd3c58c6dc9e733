"""Every solver by its task, and why the other tasks have none."""

from . import apps, clicking, dragging, forms, shapes  # noqa: F401 (each registers its solvers)
from .page import SOLVERS

__all__ = ["SOLVERS", "UNSOLVED"]

_PICTURE = "it needs a screenshot to be understood"

UNSOLVED = {
    "click-checkboxes-soft": "it needs a knowledge of synonyms, which a script does not have",
    "click-menu-2": f"the instruction can name an item by its icon, so {_PICTURE}",
    "count-sides": f"the shape is on a canvas, so {_PICTURE}",
    "drag-cube": f"the text does not say which side is in front, so {_PICTURE}",
    "draw-circle": "a drag goes in a straight line",
    "hover-shape": "the page never ends its episode with a reward",
    "identify-shape": f"the figure does not take the pointer and is not listed, so {_PICTURE}",
    "moving-items": "the circles cross the page faster than actions settle",
    "number-checkboxes": f"the pattern is an image, so {_PICTURE}",
    "simon-says": "the buttons blink while the page settles, and nothing reports it",
    "use-colorwheel-2": f"the colour is a patch that is not a control, so {_PICTURE}",
    "visual-addition": f"the blocks are empty elements, so {_PICTURE}",
}
