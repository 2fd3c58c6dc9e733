"""`weir compare`, and the cases files that it reads and `weir sessions` adds to.

Only `cases`, `judges` and `evaluation` import pydantic-evals, so the rest works without the extra.
"""
