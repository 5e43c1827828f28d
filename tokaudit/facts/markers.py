"""What the spelling of a token says about it."""

import re

RESERVED_NAME = re.compile(r"[<\[].{0,80}(?:reserved|unused|placeholder|dummy|SPECIAL_\d).{0,80}[>\]]")
