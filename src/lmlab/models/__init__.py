"""Networks (see `backbone`) and estimators (see `estimator`). Only the networks import torch."""
