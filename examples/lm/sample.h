// A short sample of what a model writes.
#pragma once

#include <string>

#include "examples/lm/model.h"
#include "examples/lm/text.h"

namespace lm {

// Adds the likeliest token `count` times, or until the model has no more positions.
Sequence generate(const Model& model, Sequence ids, int64_t count);

// What the shell command `decoder` prints when given the ids as arguments. Without a command, it is
// a line of the ids themselves.
std::string decode(const Sequence& ids, const std::string& decoder);

}  // namespace lm
