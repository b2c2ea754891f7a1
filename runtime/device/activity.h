// Why the calling thread is queueing work, for reports and traces.
#pragma once

#include <cstdint>
#include <string>

#include "runtime/core/check.h"
#include "runtime/core/function_ref.h"
#include "runtime/core/scoped_value.h"

namespace accrue::detail {

/// A node of a backward pass.
struct Activity {
  FunctionRef<std::string()> name;
  std::uint32_t site;  ///< What AccessChecker::call_site said in the forward pass.
};

/// Null outside a node that runs on a stream.
ACCRUE_THREAD_LOCAL inline const Activity* current_activity = nullptr;

/// Each place at which the library makes a stream wait, or keeps memory for one.
enum class Purpose : std::uint8_t {
  Program,        ///< The program asked for it.
  FirstGradient,  ///< A slot's first gradient goes to its consumer.
  NewGradient,    ///< A later gradient goes to the stream that adds.
  HeldGradient,   ///< So does the one that the slot held.
  Consumer,       ///< A slot's sum goes to the node.
  OtherDevice,    ///< A user's node has a gradient on another device than its stream's.
  SavedTensor,
  Captured,       ///< A program's own code uses a tensor within the pass.
  Claim,          ///< Memory that other streams have used is about to be written.
  CallerResult,   ///< The caller of backward will read a gradient.
  CallerCleanup,  ///< The caller may overwrite what a node is reading.
  BeforeCopy,
  AfterCopy,
};

ACCRUE_THREAD_LOCAL inline Purpose current_purpose = Purpose::Program;

class ForPurpose : ScopedValue<Purpose> {
 public:
  explicit ForPurpose(Purpose purpose) : ScopedValue(current_purpose, purpose) {}
};

constexpr const char* describe(Purpose purpose) {
  constexpr const char* kTexts[] = {"the program's own",
                                    "a slot's first gradient",
                                    "a new gradient",
                                    "the gradient in the slot",
                                    "a node's input",
                                    "a node's other device",
                                    "a saved tensor",
                                    "a captured tensor",
                                    "earlier uses of the target",
                                    "the gradients for the caller",
                                    "unfinished nodes",
                                    "the target of a copy",
                                    "a copy"};
  return kTexts[static_cast<int>(purpose)];
}

}  // namespace accrue::detail
