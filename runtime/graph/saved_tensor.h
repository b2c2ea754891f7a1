// A tensor that a node keeps for its backward.
#pragma once

#include <cstdint>
#include <memory>

#include "runtime/graph/node.h"

namespace accrue::detail {

/// A saved tensor that was dropped, to be computed again when it is needed.
class DeferredTensor {
 public:
  virtual ~DeferredTensor() = default;
  virtual Tensor fetch(Node& owner) = 0;
};

/// Sees every tensor that its thread saves.
class SaveObserver {
 public:
  /// May return a stand-in, which the graph then keeps in place of `data`.
  virtual std::unique_ptr<DeferredTensor> on_save(const Tensor& data, bool is_constant) = 0;

 protected:
  ~SaveObserver() = default;
};

ACCRUE_THREAD_LOCAL extern SaveObserver* save_observer;

/// Keeps a tensor's elements and their version, but not its history, which might lead back to the
/// node and so never be freed. The history is put back from the node when a pass needs it.
class SavedTensor {
 public:
  enum class Role : std::uint8_t {
    Constant,  ///< Has no history.
    Operand,   ///< Its gradient goes along the node's edge `index`.
    Result,    ///< Its gradient goes to the node's input `index`.
    Itself,    ///< Kept whole: a leaf, or a tensor whose history is apart from the node's.
  };

  /// Holds nothing, and unpacks to an undefined tensor.
  SavedTensor() = default;
  SavedTensor(const Tensor& tensor, Role role, std::uint32_t index = 0);
  /// The same, except that the program may go on to change the tensor, which then costs a copy.
  static SavedTensor snapshot(const char* op, const Tensor& tensor, Role role, std::uint32_t index);

  /// The tensor, with its history if `with_history`. It is an error if it has changed.
  Tensor unpack(Node& owner, bool with_history) const;

  /// The same, but where it can, without the cost of another handle. Otherwise `spare` holds that.
  const Tensor& borrow(Node& owner, bool with_history, Tensor& spare) const {
    if (with_history || !data_.defined() || !impl(data_).device.is_cpu()) {
      return spare = unpack(owner, with_history);
    }
    check(owner);
    return data_;
  }

 private:
  void check(const Node& owner) const;

  Tensor data_;
  std::unique_ptr<DeferredTensor> deferred_;
  std::uint64_t version_ = 0;
  std::uint32_t index_ = 0;
  std::uint16_t data_changes_ = 0;
  Role role_ = Role::Constant;
  bool was_saved_in_capture_ = false;
};

[[noreturn]] void fail_changed(const Node& node, const Tensor& data, std::uint64_t version);

/// It is an error if `data`, which `node` saved at `version`, has been changed in place.
inline void check_unchanged(const Node& node, const Tensor& data, std::uint64_t version) {
  if (impl(data).storage->version() != version) fail_changed(node, data, version);
}

/// The error for a node whose saved tensors an earlier pass freed.
[[noreturn]] void fail_released(const Node& node);

}  // namespace accrue::detail
