"""Keep freed memory for the next large array.

glibc hands freed memory back to the system until it has seen a large block freed, and each big
temporary then pays for its pages again. Freeing one untouched block raises that threshold.
"""

import numpy as np

np.empty(31 << 20, np.uint8)
