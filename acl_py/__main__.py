"""`python -m acl_py`, the same as `acl-py`."""

import sys

from acl_py._cli import main

if __name__ == "__main__":
    sys.exit(main())
