// The handles through which modules are used: `Linear` holds a `LinearImpl`.
#pragma once

#include <cstddef>
#include <iosfwd>
#include <memory>
#include <type_traits>
#include <typeinfo>
#include <utility>

namespace accrue {

namespace detail {

struct HolderTag {};

template <class T>
concept Holder = std::is_base_of_v<HolderTag, std::remove_cvref_t<T>>;

[[noreturn]] void fail_empty_holder(const std::type_info& type);

}  // namespace detail

namespace nn {

/// A shared pointer to a module. Its constructors also construct the module.
template <class Contained>
class ModuleHolder : public detail::HolderTag {
 public:
  using ContainedType = Contained;

  ModuleHolder() {
    static_assert(std::is_default_constructible_v<Contained>,
                  "This module needs arguments. To declare it now and make it later, initialise "
                  "it with nullptr, as in `nn::Linear layer{nullptr};`.");
    impl_ = std::make_shared<Contained>();
  }
  /// An empty holder. Using it throws Error.
  ModuleHolder(std::nullptr_t) {}
  ModuleHolder(std::shared_ptr<Contained> module) : impl_(std::move(module)) {}
  /// Passes the arguments to the module's constructor.
  template <class First, class... Rest,
            std::enable_if_t<(sizeof...(Rest) > 0 ||
                              !(std::is_base_of_v<ModuleHolder, std::remove_cvref_t<First>> ||
                                std::is_convertible_v<First, std::shared_ptr<Contained>>)),
                             int> = 0>
  explicit ModuleHolder(First&& first, Rest&&... rest)
      : impl_(
            std::make_shared<Contained>(std::forward<First>(first), std::forward<Rest>(rest)...)) {}

  bool is_empty() const noexcept { return !impl_; }
  explicit operator bool() const noexcept { return !is_empty(); }
  const std::shared_ptr<Contained>& ptr() const {
    if (!impl_) detail::fail_empty_holder(typeid(Contained));
    return impl_;
  }
  Contained* get() const { return ptr().get(); }
  Contained* operator->() const { return get(); }
  Contained& operator*() const { return *get(); }

  /// Calls `forward`.
  template <class... Args>
  decltype(auto) operator()(Args&&... args) const {
    return get()->forward(std::forward<Args>(args)...);
  }
  template <class Index>
  decltype(auto) operator[](Index&& index) const {
    return (*get())[std::forward<Index>(index)];
  }

  friend std::ostream& operator<<(std::ostream& out, const ModuleHolder& holder) {
    return out << *holder;
  }

 protected:
  std::shared_ptr<Contained> impl_;
};

}  // namespace nn
}  // namespace accrue

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are class names.

/// Defines `Name` as the holder of the class `Contained`.
#define ACCRUE_MODULE_IMPL(Name, Contained)                    \
  class Name : public ::accrue::nn::ModuleHolder<Contained> {  \
   public:                                                     \
    using ::accrue::nn::ModuleHolder<Contained>::ModuleHolder; \
    using Impl [[maybe_unused]] = Contained;                   \
  }

/// Defines `Name` as the holder of the class `NameImpl`.
#define ACCRUE_MODULE(Name) ACCRUE_MODULE_IMPL(Name, Name##Impl)

/// For accrue's own layers only: use ACCRUE_MODULE for yours. This makes the holder a template, so
/// that it is compiled only if it is used.
#define ACCRUE_LAYER(Name)                       \
  namespace holders {                            \
  template <class Contained>                     \
  class Name : public ModuleHolder<Contained> {  \
   public:                                       \
    using ModuleHolder<Contained>::ModuleHolder; \
    using Impl = Contained;                      \
  };                                             \
  }                                              \
  using Name = holders::Name<Name##Impl>

// NOLINTEND(bugprone-macro-parentheses)

#ifndef TORCH_MODULE
#define TORCH_MODULE(Name) ACCRUE_MODULE(Name)
#define TORCH_MODULE_IMPL(Name, Contained) ACCRUE_MODULE_IMPL(Name, Contained)
#endif
