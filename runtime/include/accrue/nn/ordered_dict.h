// The result of Module::named_parameters and its relatives.
#pragma once

#include <accrue/values.h>

#include <cstddef>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

namespace accrue {

namespace nn {
class Module;
}

namespace detail {
[[noreturn]] void fail_missing_key(std::string_view key);
}

/// Values by name, in the order of their registration.
template <class Key, class Value>
class OrderedDict {
 public:
  class Item {
   public:
    Item(Key key, Value value) : pair_(std::move(key), std::move(value)) {}

    const Key& key() const noexcept { return pair_.first; }
    Value& value() noexcept { return pair_.second; }
    const Value& value() const noexcept { return pair_.second; }
    const std::pair<Key, Value>& pair() const noexcept { return pair_; }
    const Value& operator*() const noexcept { return value(); }
    const Value* operator->() const noexcept { return &value(); }

   private:
    std::pair<Key, Value> pair_;
  };

  auto begin() noexcept { return items_.begin(); }
  auto begin() const noexcept { return items_.begin(); }
  auto end() noexcept { return items_.end(); }
  auto end() const noexcept { return items_.end(); }
  std::size_t size() const noexcept { return items_.size(); }
  bool is_empty() const noexcept { return items_.empty(); }
  const std::vector<Item>& items() const noexcept { return items_; }
  const Item& operator[](std::size_t index) const { return ArrayRef<Item>(items_).at(index); }

  /// Null if there is no such key.
  const Value* find(const Key& key) const {
    const auto known = positions_.find(key);
    if (known != positions_.end() && items_[known->second].key() == key) {
      return &items_[known->second].value();
    }
    // The program may have reordered or replaced items through their iterators.
    for (const Item& item : items_) {
      if (item.key() == key) return &item.value();
    }
    return nullptr;
  }
  Value* find(const Key& key) { return const_cast<Value*>(std::as_const(*this).find(key)); }
  bool contains(const Key& key) const { return find(key) != nullptr; }
  /// An error if there is no such key.
  const Value& operator[](const Key& key) const { return found(key, find(key)); }
  Value& operator[](const Key& key) { return found(key, find(key)); }

  std::vector<Key> keys() const {
    std::vector<Key> list;
    list.reserve(items_.size());
    for (const Item& item : items_) list.push_back(item.key());
    return list;
  }
  std::vector<Value> values() const {
    std::vector<Value> list;
    list.reserve(items_.size());
    for (const Item& item : items_) list.push_back(item.value());
    return list;
  }

 private:
  friend class nn::Module;

  void add(Key key, Value value) {
    positions_.emplace(key, items_.size());
    items_.emplace_back(std::move(key), std::move(value));
  }

  template <class T>
  static T& found(const Key& key, T* value) {
    if (!value) detail::fail_missing_key(key);
    return *value;
  }

  std::vector<Item> items_;
  std::map<Key, std::size_t> positions_;
};

}  // namespace accrue
