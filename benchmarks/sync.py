"""The compiler's sync against an expert's: each published schedule as written, and with its flags and barriers removed.

Cycles are the model's estimates, without the cost of launching.
"""

import sys

from experts import ROWS
from measuring import verdict

MOST = 1.02


def main() -> int:
    print(f"{'':<60}{'by hand':>12}{'automatic':>12}{'ratio':>8}")
    worst = 0.0
    for row in ROWS:
        program = row.program()
        by_hand, automatic = (program.profile(automatic_sync=automatic).cycles for automatic in (False, True))
        worst = max(worst, automatic / by_hand)
        print(f"{row.family} {row.case:<57}{by_hand:>12,}{automatic:>12,}{automatic / by_hand:>8.3f}", flush=True)
    print(f"worst ratio {worst:.3f}   target <= {MOST}   {verdict(worst <= MOST)}")
    return worst > MOST


if __name__ == "__main__":
    sys.exit(main())
