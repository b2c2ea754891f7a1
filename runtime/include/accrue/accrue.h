// Includes the whole runtime, except data.h, serialize.h, mpi.h and nccl.h.
#pragma once

#include <accrue/autograd.h>
#include <accrue/checkpoint.h>
#include <accrue/cuda.h>
#include <accrue/dlpack.h>
#include <accrue/kernels.h>
#include <accrue/nn.h>
#include <accrue/ops.h>
#include <accrue/optim.h>
#include <accrue/sim.h>
#include <accrue/stream.h>
#include <accrue/tensor.h>
#include <accrue/trace.h>
#include <accrue/train.h>
