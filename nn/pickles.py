"""A pickle names the module that each class came from. These are the names in those that version 0.1 wrote."""

import sys

from nn import diagnosis, layers
from nn.diagnosis import report, symptoms
from nn.layers import activations, basic, images, module, normalisation
from nn.training import history, losses, optim

for _moved in (activations, history, images, losses, module, normalisation, optim, symptoms):
    sys.modules[f"nn.{_moved.__name__.rpartition('.')[2]}"] = _moved
for _package, _home in (layers, basic), (diagnosis, report):
    vars(_package).update({name: x for name, x in vars(_home).items() if isinstance(x, type)})
