import sys

from jev_prune.cli import main

sys.exit(main())
