// Loading the CUDA back end, which a program that never asks for a GPU does not do.
#pragma once

#include <string>

namespace accrue::detail::gpu {

/// The first call installs the CUDA devices. Returns why there are none, or nothing.
const std::string& load();

}  // namespace accrue::detail::gpu
