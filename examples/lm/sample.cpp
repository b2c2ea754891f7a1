#include "examples/lm/sample.h"

#include <cstdio>
#include <stdexcept>

namespace lm {

// A sample is short, so each token runs the whole sequence again and there is no key-value cache.
Sequence generate(const Model& model, Sequence ids, int64_t count) {
  const accrue::NoGradGuard no_grad;
  for (; count > 0 && std::ssize(ids) <= model.limits().positions; --count) {
    const accrue::Tensor inputs = accrue::tensor(ids).unsqueeze(0).to(model.head().device());
    const accrue::Tensor last = model.forward(inputs).select(1, -1);
    ids.push_back(accrue::linear(last, model.head()).argmax().item<int64_t>());
  }
  return ids;
}

std::string decode(const Sequence& ids, const std::string& decoder) {
  std::string words;
  for (const int64_t id : ids) words += " " + std::to_string(id);
  if (decoder.empty()) return words + "\n";

  std::string text;
  if (std::FILE* pipe = popen((decoder + words).c_str(), "r")) {
    for (int byte = 0; (byte = std::fgetc(pipe)) != EOF;) text += static_cast<char>(byte);
    if (pclose(pipe) == 0) return text;
  }
  throw std::runtime_error("--decoder: the command failed: " + decoder);
}

}  // namespace lm
