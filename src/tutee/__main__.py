"""``python -m tutee``."""

from tutee.cli import main

raise SystemExit(main())
