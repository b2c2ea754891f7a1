// Turns the text of a kernel into a program.
#pragma once

#include "tests/standin/ptx/module.h"
#include "tests/standin/ptx/program.h"

namespace standin::ptx {

/// Calls are inlined, so a thread needs no stack.
Program assemble(Module& module, std::string_view kernel);

}  // namespace standin::ptx
