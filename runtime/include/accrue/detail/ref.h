// Intrusive reference counting.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

namespace accrue::detail {

/// A reference count that starts at one, held by the object's creator.
class Counted {
 public:
  Counted() = default;
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;

  std::uint32_t use_count() const noexcept { return count_.load(std::memory_order_acquire); }
  void retain() const noexcept { count_.fetch_add(1, std::memory_order_relaxed); }

  /// Gives up a reference, and says whether it was the last. A sole owner has nobody to race with,
  /// so it skips the locked instruction.
  bool drop() const noexcept {
    return use_count() == 1 || count_.fetch_sub(1, std::memory_order_acq_rel) == 1;
  }

 protected:
  ~Counted() = default;

  mutable std::atomic<std::uint32_t> count_{1};
};

/// An owning pointer to a `T` that has `retain()`, `drop()` and a static `destroy(T*)`.
template <class T>
class Ref {
 public:
  using element_type = T;

  Ref() = default;
  Ref(std::nullptr_t) noexcept {}
  Ref(const Ref& other) noexcept : Ref(share(other.object_)) {}
  Ref(Ref&& other) noexcept : object_(other.release()) {}
  template <class U>
  requires std::is_convertible_v<U*, T*> Ref(Ref<U> other)
  noexcept : object_(other.release()) {}
  ~Ref() { reset(); }

  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }

  /// Takes over a reference that the caller holds.
  static Ref adopt(T* object) noexcept {
    Ref ref;
    ref.object_ = object;
    return ref;
  }

  /// Adds a reference.
  static Ref share(T* object) noexcept {
    if (object) object->retain();
    return adopt(object);
  }

  void reset() noexcept {
    if (T* object = release(); object && object->drop()) T::destroy(object);
  }
  T* release() noexcept { return std::exchange(object_, nullptr); }

  T* get() const noexcept { return object_; }
  T& operator*() const noexcept { return *object_; }
  T* operator->() const noexcept { return object_; }
  explicit operator bool() const noexcept { return object_ != nullptr; }
  std::size_t use_count() const noexcept { return object_ ? object_->use_count() : 0; }

  friend bool operator==(const Ref& a, const Ref& b) noexcept { return a.object_ == b.object_; }

 private:
  T* object_ = nullptr;
};

template <class T, class... Args>
Ref<T> make_ref(Args&&... args) {
  return Ref<T>::adopt(new T(std::forward<Args>(args)...));
}

}  // namespace accrue::detail
