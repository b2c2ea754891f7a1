#include "runtime/backends/sim/places.h"

#include <execinfo.h>

#include <algorithm>

#include "runtime/backends/sim/symbols.h"

namespace accrue::detail::simulated {
namespace {

constexpr int kMostFrames = 64;
constexpr int kFramesShown = 3;

bool contains(std::string_view text, std::string_view piece) {
  return text.find(piece) != std::string_view::npos;
}

/// Whether a mangled name is in namespace accrue or std, or is local to a function that is.
bool is_library_symbol(std::string_view name) {
  if (!name.starts_with("_Z")) return false;
  name.remove_prefix(std::min(name.find_first_not_of("_ZNKRO"), name.size()));
  return name.starts_with("6accrue") || name.starts_with("St");
}

bool is_library(const Frame& frame, std::string_view library_sources) {
  return is_library_symbol(frame.symbol) || contains(frame.source, "include/accrue/") ||
         contains(frame.source, "/c++/") ||
         (!library_sources.empty() && frame.source.starts_with(library_sources));
}

/// The folder that the library was compiled from, if it has debug information. Inlined functions
/// may have no mangled name, and are then known by their file.
std::string library_folder(const std::vector<Frame>& frames) {
  for (const Frame& frame : frames) {
    const std::size_t end = frame.source.find("backends/sim/places.cpp");
    if (end != std::string::npos) return frame.source.substr(0, end);
  }
  return {};
}

}  // namespace

std::uint32_t Places::here() {
  void* frames[kMostFrames];
  const auto [entry, is_new] =
      numbers_.try_emplace(Stack(frames, frames + backtrace(frames, kMostFrames)),
                           static_cast<std::uint32_t>(stacks_.size() + 1));
  if (is_new) stacks_.push_back(&entry->first);
  return entry->second;
}

std::string Places::describe(std::uint32_t place, std::string_view prefix) const {
  if (place == 0 || place > stacks_.size()) return {};
  const std::vector<Frame> frames = symbolize(*stacks_[place - 1]);
  const std::string library_sources = library_folder(frames);
  std::string text;
  int shown = 0;
  for (const Frame& frame : frames) {
    if (is_library(frame, library_sources)) continue;
    text.append(prefix).append(frame.text()).append("\n");
    if (++shown == kFramesShown || frame.symbol == "main") break;
  }
  return text;
}

}  // namespace accrue::detail::simulated
