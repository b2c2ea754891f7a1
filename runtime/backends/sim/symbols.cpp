#include "runtime/backends/sim/symbols.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <map>
#include <sstream>
#include <system_error>
#include <utility>

#include "runtime/core/check.h"
#include "runtime/core/lasting.h"
#include "runtime/core/mutex.h"
#include "runtime/core/paths.h"
#include "runtime/support/files.h"
#include "runtime/support/spawn.h"
#include "runtime/support/text.h"

namespace accrue::detail::simulated {
namespace {

/// What a program prints. Nothing, if it cannot be started.
std::string output_of(std::vector<std::string> command) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return {};
  const Descriptor reading(ends[0]);
  pid_t child = 0;
  try {
    const Descriptor writing(ends[1]);
    child = spawn(std::move(command),
                  {{writing.get(), STDOUT_FILENO}, {Inherited::kNullDevice, STDERR_FILENO}});
  } catch (const std::system_error&) {
    return {};
  }

  std::string output;
  char buffer[4096];
  for (ssize_t count = 0; (count = read(reading.get(), buffer, sizeof buffer)) != 0;) {
    if (count < 0 && errno != EINTR) break;
    if (count > 0) output.append(buffer, count);
  }
  waitpid(child, nullptr, 0);
  return output;
}

using Known = std::map<void*, std::vector<Frame>>;

/// A call in one binary, and where its frames go.
struct Query {
  std::string offset;
  std::vector<Frame>* frames;
};

/// For each address, addr2line prints the address and then two lines for each frame.
void ask_addr2line(const std::string& binary, const std::vector<Query>& queries) {
  std::vector<std::string> command = {"addr2line", "-a", "-f", "-i", "-e", binary};
  for (const Query& query : queries) command.push_back(query.offset);
  std::istringstream lines(output_of(std::move(command)));

  std::size_t answered = 0;
  Frame fallback;
  for (Frame frame; std::getline(lines, frame.symbol);) {
    if (frame.symbol.starts_with("0x") && answered < queries.size()) {
      fallback = std::exchange(*queries[answered++].frames, {}).front();
    } else if (answered > 0 && std::getline(lines, frame.source)) {
      frame.source.resize(std::min(frame.source.find(" (discriminator"), frame.source.size()));
      const bool has_line = !frame.source.ends_with(":?") && !frame.source.ends_with(":0");
      frame.source = has_line ? std::filesystem::path(frame.source).lexically_normal().string()
                              : fallback.source;
      if (frame.symbol == "??") frame.symbol = fallback.symbol;
      queries[answered - 1].frames->push_back(frame);
    }
  }
}

void look_up(std::span<void* const> stack, Known& known) {
  std::map<std::string, std::vector<Query>> by_binary;
  for (void* address : stack) {
    const auto [entry, is_new] = known.try_emplace(address);
    if (!is_new) continue;
    const auto [binary, base, symbol] = binary_of(address);
    if (binary.empty()) continue;
    // A return address is just past its call.
    std::ostringstream offset;
    offset << "0x" << std::hex << reinterpret_cast<std::uintptr_t>(address) - base - 1;
    entry->second = {{symbol ? symbol : "", concat({binary, "+", offset.str()})}};
    by_binary[binary].push_back({offset.str(), &entry->second});
  }
  for (const auto& [binary, queries] : by_binary) ask_addr2line(binary, queries);
}

}  // namespace

std::string Frame::text() const {
  if (symbol.empty()) return source;
  constexpr std::size_t kLongest = 100;
  const std::string name = symbol.starts_with("_Z") ? demangle(symbol) : symbol;
  return concat({source, " in ", name.substr(0, kLongest), name.size() > kLongest ? "..." : ""});
}

std::vector<Frame> symbolize(std::span<void* const> stack) {
  static constinit Mutex mutex;
  const std::lock_guard lock(mutex);
  static constinit Lasting<Known> known;
  look_up(stack, *known);
  std::vector<Frame> frames;
  for (void* address : stack) {
    const std::vector<Frame>& more = (*known)[address];
    frames.insert(frames.end(), more.begin(), more.end());
  }
  return frames;
}

}  // namespace accrue::detail::simulated
