"""The NumPy reference of every op, under the op's own name and signature.

Each computes in float64 on whole arrays, and shares no code with the kernels. They are the
specification that the kernels are tested against, not a fast path.
"""

from ._ops.attention.reference import *
from ._ops.bessel.reference import *
from ._ops.boxes.reference import *
from ._ops.classification.reference import *
from ._ops.conv.reference import *
from ._ops.ctc.reference import *
from ._ops.elementwise.reference import *
from ._ops.embedding.reference import *
from ._ops.entropy.reference import *
from ._ops.gated.reference import *
from ._ops.gaussian.reference import *
from ._ops.indexing.reference import *
from ._ops.language.reference import *
from ._ops.linalg.reference import *
from ._ops.masks.reference import *
from ._ops.metric_learning.reference import *
from ._ops.normalization.reference import *
from ._ops.optimizers.reference import *
from ._ops.pooling.reference import *
from ._ops.positions.reference import *
from ._ops.random.reference import *
from ._ops.recurrent.reference import *
from ._ops.reductions.reference import *
from ._ops.regression.reference import *
from ._ops.resampling.reference import *
from ._ops.roi.reference import *
from ._ops.sampling.reference import *
from ._ops.softmax.reference import *
from ._ops.suppression.reference import *
from ._ops.targets.reference import *
from ._ops.von_mises_fisher.reference import *
