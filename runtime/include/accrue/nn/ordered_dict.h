// A map that keeps its insertion order, as Module::named_parameters returns.
#pragma once

#include <accrue/values.h>

#include <cstddef>
#include <initializer_list>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

namespace accrue {

namespace detail {
[[noreturn]] void fail_missing_key(std::string_view key);
[[noreturn]] void fail_repeated_key(std::string_view key);
}  // namespace detail

/// Values by name, in the order in which they were inserted.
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
    Value& operator*() noexcept { return value(); }
    const Value& operator*() const noexcept { return value(); }
    Value* operator->() noexcept { return &value(); }
    const Value* operator->() const noexcept { return &value(); }

   private:
    std::pair<Key, Value> pair_;
  };

  OrderedDict() = default;
  OrderedDict(std::initializer_list<Item> list) {
    for (const Item& item : list) insert(item.key(), item.value());
  }

  /// It is an error if the key is there already.
  Value& insert(Key key, Value value) {
    if (!positions_.emplace(key, items_.size()).second) detail::fail_repeated_key(key);
    return items_.emplace_back(std::move(key), std::move(value)).value();
  }
  void update(const OrderedDict& other) {
    for (const Item& item : other) insert(item.key(), item.value());
  }
  /// It is an error if there is no such key.
  void erase(const Key& key) {
    if (!contains(key)) detail::fail_missing_key(key);
    OrderedDict rest;
    for (const Item& item : items_) {
      if (item.key() != key) rest.insert(item.key(), item.value());
    }
    *this = std::move(rest);
  }
  void clear() noexcept {
    items_.clear();
    positions_.clear();
  }
  void reserve(std::size_t count) { items_.reserve(count); }

  auto begin() noexcept { return items_.begin(); }
  auto begin() const noexcept { return items_.begin(); }
  auto end() noexcept { return items_.end(); }
  auto end() const noexcept { return items_.end(); }
  std::size_t size() const noexcept { return items_.size(); }
  bool is_empty() const noexcept { return items_.empty(); }
  const std::vector<Item>& items() const noexcept { return items_; }
  const Item& operator[](std::size_t index) const { return ArrayRef<Item>(items_).at(index); }
  Item& operator[](std::size_t index) { return const_cast<Item&>(std::as_const(*this)[index]); }
  const Item& front() const { return ArrayRef<Item>(items_).front(); }
  const Item& back() const { return ArrayRef<Item>(items_).back(); }

  /// A pointer to the value, or null if there is no such key.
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
  /// Throws Error if there is no such key.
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
  std::vector<std::pair<Key, Value>> pairs() const {
    std::vector<std::pair<Key, Value>> list;
    list.reserve(items_.size());
    for (const Item& item : items_) list.push_back(item.pair());
    return list;
  }

 private:
  template <class T>
  static T& found(const Key& key, T* value) {
    if (!value) detail::fail_missing_key(key);
    return *value;
  }

  std::vector<Item> items_;
  std::map<Key, std::size_t> positions_;
};

}  // namespace accrue
