// Seeing what a backward pass did, and the graph that it ran.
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

/// One gradient's arrival in a node's InputBuffer or in a leaf's `grad()`.
struct Accumulation {
  enum class Action {
    Adopted,       ///< Its memory was taken over, with no kernel.
    Copied,        ///< It was copied into new memory, or into the leaf's buffer.
    AddedInPlace,  ///< It was added to what was there.
    AddedToCopy,   ///< The sum went to new memory.
    Fused,         ///< Its producer wrote it straight into `grad()`.
  };

  Action action = Action::Adopted;
  std::string_view target;  ///< Such as "fc.weight.grad", or "input 0 of MulBackward0".
  bool into_leaf = false;   ///< Whether the target is a `grad()`.
  std::string_view reason;
  Stream stream;
  std::vector<Stream> waits;  ///< The streams that `stream` waited for just before.
};

std::ostream& operator<<(std::ostream& out, Accumulation::Action action);

/// Records the accumulations of all threads, from its construction until `stop` or its end. Only
/// one can record at a time.
class Trace {
 public:
  Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  void stop();

  /// In the order in which they were queued. Their texts last until the program ends.
  std::vector<Accumulation> accumulations() const;

  /// Writes JSON for Perfetto or chrome://tracing: a lane for each stream, with its nodes and
  /// accumulations, and an arrow for each wait. Times are those at which the host queued the work.
  void write_json(std::ostream& out) const;

 private:
  std::unique_ptr<detail::TraceLog> log_;
};

/// Prints the accumulations as a table.
std::ostream& operator<<(std::ostream& out, const Trace& trace);

/// Writes the graph behind `roots` for Graphviz, with each node's stream and each leaf's label.
void write_dot(std::ostream& out, TensorList roots);

}  // namespace autograd
}  // namespace accrue
