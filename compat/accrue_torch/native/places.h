// Where in the Python program each operation was launched.
#pragma once

#include <accrue/compat/detail/fake_device.h>
#include <pybind11/pybind11.h>
#include <torch/csrc/autograd/function.h>

#include <atomic>
#include <unordered_map>

namespace accrue_torch {

namespace py = pybind11;

/// Numbers Python's call stacks, so that a launch costs no more memory than an earlier one from the
/// same place. 0 is the empty stack. The GIL guards it.
class Stacks {
 public:
  /// The calling thread's. It takes the GIL, so the checker's lock must not be held.
  static std::size_t current() {
    if (!Py_IsInitialized() || !PyGILState_GetThisThreadState()) return 0;
    const py::gil_scoped_acquire gil;
    std::vector<py::object> frames;
    auto frame = steal(PyThreadState_GetFrame(PyThreadState_Get()));
    for (; frame && frames.size() < kMostFrames; frame = steal(PyFrame_GetBack(raw(frame)))) {
      frames.push_back(frame);
    }
    std::size_t stack = 0;
    for (auto each = frames.rbegin(); each != frames.rend(); ++each) stack = push(stack, *each);
    return stack;
  }

  /// Pairs of a code object and a line, innermost first.
  static py::list frames(std::size_t stack) {
    py::list list;
    for (; stack != 0; stack = table().entries[stack].caller) {
      list.append(py::make_tuple(table().entries[stack].code, table().entries[stack].line));
    }
    return list;
  }

 private:
  static constexpr std::size_t kMostFrames = 64;

  struct Entry {
    std::size_t caller = 0;
    py::object code;
    int line = 0;
  };
  using Key = std::tuple<std::size_t, const void*, int>;
  struct Table {
    std::vector<Entry> entries{1};
    std::unordered_map<Key, std::size_t, c10::hash<Key>> numbers;
  };

  static Table& table() {
    static auto* const shared = new Table;
    return *shared;
  }

  static py::object steal(void* object) {
    return py::reinterpret_steal<py::object>(static_cast<PyObject*>(object));
  }
  static PyFrameObject* raw(const py::object& frame) {
    return reinterpret_cast<PyFrameObject*>(frame.ptr());
  }

  static std::size_t push(std::size_t caller, const py::object& frame) {
#if PY_VERSION_HEX >= 0x030B0000
    const int position = PyFrame_GetLasti(raw(frame));  // Finding the line takes a search.
#else
    const int position = PyFrame_GetLineNumber(raw(frame));
#endif
    py::object code = steal(PyFrame_GetCode(raw(frame)));
    std::vector<Entry>& entries = table().entries;
    const auto [found, is_new] =
        table().numbers.try_emplace({caller, code.ptr(), position}, entries.size());
    if (is_new) entries.push_back({caller, std::move(code), PyFrame_GetLineNumber(raw(frame))});
    return found->second;
  }
};

/// `place` is the launching thread's stack.
struct Origin : accrue::compat::detail::FakeOrigin {
  std::string node;         ///< The autograd node that was running, if one was.
  std::size_t forward = 0;  ///< The stack that made that node.
  std::size_t caller = 0;   ///< The stack that started the backward pass.
};

/// The engine's threads have no Python frames, so their work is traced back to the forward pass.
class Origins {
 public:
  std::shared_ptr<Origin> make(const std::string& op) {
    auto origin = std::make_shared<Origin>();
    origin->op = op;
    origin->place = Stacks::current();
    const auto node = torch::autograd::get_current_node();
    if (node) {
      origin->node = node->name();
      origin->caller = backward_caller;
    }

    const accrue::compat::detail::LockedOrder lock;
    if (node) {
      const Birth& birth = births_[node->sequence_nr() % births_.size()];
      if (birth.is(node->thread_id(), node->sequence_nr())) origin->forward = birth.stack;
    }
    // Autograd numbers a node just before its kernel runs.
    const std::uint64_t newest = at::sequence_number::peek() - 1;
    const std::uint64_t thread = at::RecordFunction::currentThreadId();
    Birth& birth = births_[newest % births_.size()];
    if (origin->place != 0 && !birth.is(thread, newest)) birth = {thread, newest, origin->place};
    return origin;
  }

  std::atomic<std::size_t> backward_caller = 0;

 private:
  struct Birth {
    std::uint64_t thread = 0;
    std::uint64_t number = 0;
    std::size_t stack = 0;

    bool is(std::uint64_t in, std::uint64_t nth) const { return thread == in && number == nth; }
  };

  std::vector<Birth> births_{std::size_t{1} << 16};  ///< Of the most recent nodes.
};

}  // namespace accrue_torch
