// The command line that the GPT-2 and Llama examples share.
#pragma once

#include <string>
#include <vector>

#include "examples/lm/model.h"
#include "examples/lm/training.h"

namespace lm {

// A family of models, and the defaults of its flags.
struct Program {
  std::string description;
  MakeModel make_model = nullptr;
  std::string dtype;
  Settings settings;
  std::vector<std::string> lora_targets;
};

// Returns the exit status.
int run(int argc, char** argv, const Program& program);

}  // namespace lm
