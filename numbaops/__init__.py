"""Deep-learning array operations on Numba kernels, with hand-derived gradients.

Every op takes NumPy or GPU arrays, and can be called inside ``@njit`` code::

    y = softmax(x, axis=1)
    dx = softmax_backward(grad, x, axis=1)
"""

from . import _interop
from ._autodiff import *
from ._dispatch.transfer import to_device, to_numpy
from ._graph import *
from ._ops.attention import *
from ._ops.bessel import *
from ._ops.boxes import *
from ._ops.classification import *
from ._ops.conv import *
from ._ops.ctc import *
from ._ops.elementwise import *
from ._ops.embedding import *
from ._ops.entropy import *
from ._ops.gated import *
from ._ops.gaussian import *
from ._ops.indexing import *
from ._ops.language import *
from ._ops.linalg import *
from ._ops.masks import *
from ._ops.metric_learning import *
from ._ops.normalization import *
from ._ops.optimizers import *
from ._ops.packing import *
from ._ops.pooling import *
from ._ops.positions import *
from ._ops.random import *
from ._ops.recurrent import *
from ._ops.reductions import *
from ._ops.regression import *
from ._ops.resampling import *
from ._ops.roi import *
from ._ops.sampling import *
from ._ops.softmax import *
from ._ops.suppression import *
from ._ops.targets import *
from ._ops.von_mises_fisher import *
from ._runtime.memory import release_memory
from ._runtime.threads import get_num_threads, set_num_threads

__version__ = "0.1.0"

# Without this list, `help(numbaops)` leaves out the functions that keep their own module, such as `grad`.
__all__ = [name for name in dir() if not name.startswith("_")]

_interop.install()
