// Debugging backward passes: a trace of every gradient accumulation, and a drawing of the graph.
#pragma once

#include <accrue/stream.h>
#include <accrue/tensor.h>

#include <iosfwd>
#include <memory>
#include <string_view>
#include <vector>

namespace accrue {

namespace detail {
class TraceLog;
}

namespace autograd {

/// What happened to one gradient when it reached a node's InputBuffer or a leaf's `grad()`.
struct Accumulation {
  enum class Action {
    Adopted,       ///< The gradient became the sum, with no copy and no kernel launch.
    Copied,        ///< The gradient was copied to new memory, or to the leaf's gradient buffer.
    AddedInPlace,  ///< The gradient was added in place to the existing sum.
    AddedToCopy,   ///< The gradient and the existing sum were added into new memory.
    Fused,         ///< The kernel that computed the gradient wrote it straight into `grad()`.
  };

  Action action = Action::Adopted;
  std::string_view target;    ///< Such as "fc.weight.grad", or "input 0 of MulBackward0".
  bool into_leaf = false;     ///< Whether the target is a `grad()`.
  std::string_view reason;    ///< Why that action was chosen, in words.
  Stream stream;              ///< The stream that the action ran on.
  std::vector<Stream> waits;  ///< The streams that `stream` waited for just before.
};

std::ostream& operator<<(std::ostream& out, Accumulation::Action action);

/// Records the gradient accumulations of all threads, from its construction until `stop` or its
/// destruction. Only one Trace can record at a time.
class Trace {
 public:
  Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  void stop();

  /// Returns the accumulations in the order in which they were queued. Their string views stay
  /// valid until the program ends.
  std::vector<Accumulation> accumulations() const;

  /// Writes JSON for Perfetto or chrome://tracing: a track for each stream, with its nodes and
  /// accumulations, and an arrow for each wait. The times show when the host queued the work, not
  /// when a device ran it.
  void write_json(std::ostream& out) const;

 private:
  std::unique_ptr<detail::TraceLog> log_;
};

/// Prints the accumulations as a table.
std::ostream& operator<<(std::ostream& out, const Trace& trace);

/// Writes the autograd graph of `roots` in Graphviz's DOT format, with each node's stream and each
/// leaf's label.
void write_dot(std::ostream& out, TensorList roots);

}  // namespace autograd
}  // namespace accrue
