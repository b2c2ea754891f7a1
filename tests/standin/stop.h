// How the stand-in ends a program that has done something wrong, or something that it does not
// know.
#pragma once

#include <sstream>
#include <string>

namespace standin {

[[noreturn]] void stop_with(const std::string& message);

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void stop(Parts... parts) {  // NOLINT(*-value-param)
  std::ostringstream message;
  (message << ... << parts);
  stop_with(message.str());
}

/// Names the kernel or call in any message printed while this is alive.
class Blame {
 public:
  explicit Blame(const char* name);
  ~Blame();
  Blame(const Blame&) = delete;
  Blame& operator=(const Blame&) = delete;

 private:
  const char* outer_;
};

}  // namespace standin
