#include "tests/standin/stop.h"

#include <cstdio>
#include <cstdlib>
#include <utility>

namespace standin {
namespace {

thread_local const char* blamed = nullptr;

}  // namespace

Blame::Blame(const char* name) : outer_(std::exchange(blamed, name)) {}
Blame::~Blame() { blamed = outer_; }

void stop_with(const std::string& message) {
  std::fflush(stdout);
  std::fprintf(stderr, "CUDA stand-in: %s%s%s\n", message.c_str(), blamed ? ", in " : "",
               blamed ? blamed : "");
  std::_Exit(EXIT_FAILURE);
}

}  // namespace standin
