#pragma once

#include <tutti/torch.hpp>

#include <torch/nn.h>
#include <torch/optim/sgd.h>

// LibTorch's logging has macros of the same names as doctest's.
#undef CHECK
#undef CHECK_EQ
#undef CHECK_NE
#undef CHECK_GE
#undef CHECK_GT
#undef CHECK_LE
#undef CHECK_LT

#include "support/job.hpp"
