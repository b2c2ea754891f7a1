// Chooses the library under test. This is the only difference between the two builds.
#pragma once

#ifdef BENCH_LIBTORCH
#include <torch/torch.h>
#else
#include <accrue/accrue.h>
namespace torch = accrue;
#endif
