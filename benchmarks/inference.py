"""A dense network's forward pass under `no_grad`."""

from steps import NETWORKS, dense_model


def cases(library):
    if library == "pytorch":
        from torch import from_numpy as as_input
        from torch import inference_mode as no_grad
    else:
        from numpy import asarray as as_input

        from autograd import no_grad

    for net in (net for net in NETWORKS if net.kind == "dense"):

        def predict(model=dense_model(net, library), x=as_input(net.batches()[0][0])):  # noqa: B008
            with no_grad():
                return model(x)

        yield str(net).rpartition(",")[0], lambda predict=predict: predict
