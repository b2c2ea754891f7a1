// A random graph, with its steps spread over devices and streams.
#pragma once

#include "tests/support/random_graph.h"

namespace accrue::test {

/// Trains the graph of this seed for two passes, and returns its leaves' gradients on the CPU. Each
/// step runs on one of three streams of one of `devices` devices, as does the caller of backward.
/// The forward pass is ordered as a careful user would, and the rest is left to the engine.
autograd::variable_list spread_gradients(std::uint64_t seed, DeviceType type, int devices);

}  // namespace accrue::test
