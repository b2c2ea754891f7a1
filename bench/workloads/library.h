// Chooses the library under test. The files of this folder are compiled against both.
#pragma once

#ifdef BENCH_LIBTORCH
#include <torch/torch.h>
#else
#include <accrue/accrue.h>
namespace torch = accrue;
#endif
