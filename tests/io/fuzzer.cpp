// For libFuzzer. docs/checkpoints.md says how to run it.
#include "tests/io/fuzz_target.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace accrue::test;
  static const Scratch scratch;
  accrue::set_warning_handler([](std::string_view) {});
  const std::string path = scratch / "input";
  const std::string bytes(data, size);
  write_file(path, bytes);
  try_file(path);

  // Most edits of a header change its length, so try again with the length put right.
  const std::size_t last = bytes.rfind("}}");
  if (last == bytes.npos || last < 8) return 0;
  const std::size_t end = std::min(bytes.find_first_not_of(' ', last + 2), size);
  write_file(path, framed(bytes.substr(8, end - 8), bytes.substr(end)));
  try_file(path);
  return 0;
}
