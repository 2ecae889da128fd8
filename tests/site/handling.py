"""What the tests of live figures share."""

import re

HOSTILE = "</script><img src=x onerror='throw 1'>&amp;\"'"


def press(page, name):
    """Use a button by the keyboard alone."""
    page.get_by_role("button", name=re.compile(f"^{name}")).first.press("Enter")
