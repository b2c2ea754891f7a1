// The whole runtime.
#pragma once

#include <accrue/autograd.h>
#include <accrue/ops.h>
#include <accrue/stream.h>
#include <accrue/tensor.h>
