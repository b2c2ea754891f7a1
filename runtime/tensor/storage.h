// A block of memory that tensors share.
#pragma once

#include <accrue/detail/ref.h>
#include <accrue/device.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "runtime/core/pool.h"

namespace accrue::detail {

class DeviceMemory;
class Snapshot;
struct TensorImpl;

/// Additions that a gradient has yet to receive. Nothing else can reach its memory meanwhile, and
/// every operation checks its arguments, which is when they are made.
class PendingWrites {
 public:
  virtual ~PendingWrites() = default;
  /// It raises no version: that was done when they were put off.
  virtual void apply(const TensorImpl& target) = 0;
};

class Storage : public Counted {
 public:
  /// Uninitialised memory on `device`, which has an index unless it is the CPU.
  static Ref<Storage> allocate(const char* op, std::size_t bytes, Device device) {
    if (!device.is_cpu() || bytes > kInlineBytes || !kCachesMemory) {
      return allocate_apart(op, bytes, device);
    }
    void* block = pool::allocate(pool::kGrain + bytes);
    void* payload = static_cast<std::byte*>(block) + pool::kGrain;
    return Ref<Storage>::adopt(::new (block) Storage(Kind::Inline, payload, bytes));
  }

  /// Somebody else's memory.
  static Ref<Storage> wrap(const char* op, void* data, std::size_t bytes, Device device);
  /// What to call with wrapped memory once no tensor uses it.
  void set_deleter(std::function<void(void*)> deleter);

  static void destroy(Storage* storage) noexcept {
    if (storage->kind_ != Kind::Inline) return destroy_apart(storage);
    pool::free(storage, pool::kGrain + storage->bytes_);
  }

  std::byte* data() const { return static_cast<std::byte*>(data_); }
  std::size_t bytes() const { return bytes_; }
  /// Whether accrue allocated the memory, and so knows everyone who can see it.
  bool owned() const { return kind_ != Kind::Wrapped; }
  /// Null on the CPU.
  DeviceMemory* device_memory() const { return device_memory_; }

  /// A number above zero that no other storage ever has, even at the same address. It is drawn on
  /// first use, so that making a tensor touches no shared counter.
  std::uint64_t id() {
    const std::uint64_t known = id_.load(std::memory_order_relaxed);
    return known != 0 ? known : draw_id();
  }

  /// Counts changes in place. Writers do not race with each other, but readers may look on.
  std::uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  void bump_version() { version_.store(version() + 1, std::memory_order_relaxed); }

  /// Set when a graph takes hold of the memory, as a saved tensor or as a user's gradient. Such
  /// memory must not change before the graph is done with it.
  bool in_graph() const { return in_graph_.load(std::memory_order_relaxed); }
  void set_in_graph(bool on) { in_graph_.store(on, std::memory_order_relaxed); }

  /// Whether a Snapshot shares the memory, or work that read it for one may still be queued.
  bool concerns_snapshots() const {
    return snapshots_.load(std::memory_order_acquire) ||
           has_queued_readers_.load(std::memory_order_relaxed);
  }

  /// Whether the program may hold a pointer, through which it can read and write unseen.
  bool is_exposed() const { return !owned() || exposed_.load(std::memory_order_relaxed); }
  void set_exposed() { exposed_.store(true, std::memory_order_relaxed); }

  PendingWrites* pending() const { return pending_; }
  /// Only for memory of more than kInlineBytes.
  void set_pending(std::unique_ptr<PendingWrites> writes);

 private:
  friend class Snapshot;
  struct Wrapped;

  enum class Kind : std::uint8_t { Inline, Allocated, Wrapped };

  /// CPU payloads up to this size follow the header in one pooled block.
  static constexpr std::size_t kInlineBytes = 2048;

  Storage(Kind kind, void* data, std::size_t bytes) : kind_(kind), data_(data), bytes_(bytes) {}

  static Ref<Storage> allocate_apart(const char* op, std::size_t bytes, Device device);
  static void destroy_apart(Storage* storage) noexcept;
  std::uint64_t draw_id();

  Kind kind_;
  std::atomic<bool> in_graph_ = false;
  std::atomic<bool> exposed_ = false;
  std::atomic<bool> has_queued_readers_ = false;
  std::atomic<std::uint64_t> version_ = 0;
  std::atomic<std::uint64_t> id_ = 0;
  void* data_;
  std::size_t bytes_;
  DeviceMemory* device_memory_ = nullptr;
  PendingWrites* pending_ = nullptr;
  std::atomic<Snapshot*> snapshots_ = nullptr;
};

static_assert(sizeof(Storage) <= pool::kGrain);

}  // namespace accrue::detail
