// A vector whose first few elements need no allocation.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <new>
#include <utility>
#include <vector>

namespace accrue::detail {

/// Memory from this thread's free lists, aligned to 64 bytes. Any thread may return it, with the
/// size that it was asked for.
void* pool_allocate(std::size_t bytes);
void pool_free(void* block, std::size_t bytes) noexcept;

template <class T, std::uint32_t N>
class SmallVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  // Not defaulted: value-initialisation would then clear the inline buffer.
  SmallVector() noexcept {}
  explicit SmallVector(std::size_t count) { resize(count); }
  SmallVector(std::size_t count, const T& value) {
    reserve(count);
    while (size_ < count) emplace_back(value);
  }
  SmallVector(const T* first, const T* last) { append(first, last); }
  SmallVector(std::initializer_list<T> values) { append(values.begin(), values.end()); }
  SmallVector(const SmallVector& other) { append(other.begin(), other.end()); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      append(other.begin(), other.end());
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      release();
      data_ = local();
      capacity_ = N;
      take(other);
    }
    return *this;
  }

  operator std::vector<T>() const { return {begin(), end()}; }

  T* data() noexcept { return data_; }
  const T* data() const noexcept { return data_; }
  T* begin() noexcept { return data_; }
  const T* begin() const noexcept { return data_; }
  T* end() noexcept { return data_ + size_; }
  const T* end() const noexcept { return data_ + size_; }
  std::size_t size() const noexcept { return size_; }
  bool empty() const noexcept { return size_ == 0; }
  T& operator[](std::size_t i) noexcept { return data_[i]; }
  const T& operator[](std::size_t i) const noexcept { return data_[i]; }
  T& back() noexcept { return data_[size_ - 1]; }
  const T& back() const noexcept { return data_[size_ - 1]; }

  /// The arguments must not refer to an element.
  template <class... Args>
  T& emplace_back(Args&&... args) {
    if (size_ == capacity_) grow(std::size_t{size_} + 1);
    T* element = ::new (static_cast<void*>(end())) T(std::forward<Args>(args)...);
    ++size_;
    return *element;
  }
  void push_back(T value) { emplace_back(std::move(value)); }
  void pop_back() noexcept { data_[--size_].~T(); }

  void append(const T* first, const T* last) {
    reserve(size_ + static_cast<std::size_t>(last - first));
    for (; first != last; ++first) emplace_back(*first);
  }
  void insert(std::size_t position, T value) {
    emplace_back(std::move(value));
    for (std::size_t i = size_ - 1; i > position; --i) std::swap(data_[i], data_[i - 1]);
  }
  void erase(std::size_t position) noexcept {
    for (std::size_t i = position; i + 1 < size_; ++i) data_[i] = std::move(data_[i + 1]);
    pop_back();
  }
  void resize(std::size_t count) {
    reserve(count);
    while (size_ > count) pop_back();
    while (size_ < count) emplace_back();
  }
  void reserve(std::size_t count) {
    if (count > capacity_) grow(count);
  }
  void clear() noexcept {
    while (size_ > 0) pop_back();
  }

 private:
  T* local() noexcept { return reinterpret_cast<T*>(local_); }

  void release() noexcept {
    clear();
    if (data_ != local()) pool_free(static_cast<void*>(data_), bytes(capacity_));
  }

  void move_elements_to(T* target) noexcept {
    for (std::uint32_t i = 0; i < size_; ++i) {
      ::new (static_cast<void*>(target + i)) T(std::move(data_[i]));
    }
  }

  void take(SmallVector& other) noexcept {
    size_ = other.size_;
    if (other.data_ == other.local()) {
      other.move_elements_to(data_);
      other.clear();
    } else {
      data_ = std::exchange(other.data_, other.local());
      capacity_ = std::exchange(other.capacity_, N);
      other.size_ = 0;
    }
  }

  [[gnu::noinline]] void grow(std::size_t count) {
    const std::size_t doubled = std::size_t{capacity_} * 2;
    const std::size_t capacity = count > doubled ? count : doubled;
    if (capacity > UINT32_MAX) throw std::bad_array_new_length();
    T* larger = static_cast<T*>(pool_allocate(bytes(capacity)));
    const std::uint32_t size = size_;
    move_elements_to(larger);
    release();
    data_ = larger;
    size_ = size;
    capacity_ = static_cast<std::uint32_t>(capacity);
  }

  static constexpr std::size_t bytes(std::size_t count) { return count * (sizeof(local_) / N); }

  T* data_ = local();
  std::uint32_t size_ = 0;
  std::uint32_t capacity_ = N;
  alignas(T) std::byte local_[sizeof(T[N])];
};

/// Sizes or strides.
using Shape = SmallVector<std::int64_t, 5>;

}  // namespace accrue::detail
