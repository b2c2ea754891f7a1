// Takes the place of accrue's header in the libtorch build.
#pragma once

#include <torch/serialize.h>
