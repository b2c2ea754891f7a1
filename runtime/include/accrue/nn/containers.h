// Modules that hold other modules.
#pragma once

#include <accrue/nn/any.h>
#include <accrue/nn/cloneable.h>

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

namespace accrue {

namespace detail {

/// What Sequential and ModuleList share: children that are found by position.
class IndexedModules : public nn::Module {
 public:
  std::size_t size() const noexcept { return list_.size(); }
  bool is_empty() const noexcept { return list_.empty(); }

  /// The module at `index`. It is an error if it is not a `T`.
  template <class T = nn::Module>
  std::shared_ptr<T> ptr(std::size_t index) const {
    std::shared_ptr<T> module = std::dynamic_pointer_cast<T>(checked(index));
    if (!module) fail_type(index, typeid(T));
    return module;
  }
  template <class T>
  T& at(std::size_t index) const {
    return *ptr<T>(index);
  }
  std::shared_ptr<nn::Module> operator[](std::size_t index) const { return checked(index); }

 protected:
  explicit IndexedModules(std::string_view name) : Module(name) {}

  /// Registers the module under its position, or under `name`.
  void append(std::shared_ptr<nn::Module> module);
  void append(std::string_view name, std::shared_ptr<nn::Module> module);
  void insert_at(std::size_t index, std::shared_ptr<nn::Module> module);
  const std::vector<std::shared_ptr<nn::Module>>& list() const noexcept { return list_; }

 private:
  const std::shared_ptr<nn::Module>& checked(std::size_t index) const;
  [[noreturn]] void fail_type(std::size_t index, const std::type_info& wanted) const;

  std::vector<std::shared_ptr<nn::Module>> list_;
};

/// The part of ModuleDict that does not depend on the layout of a string.
class NamedModules : public nn::Module {
 protected:
  explicit NamedModules(std::string_view name) : Module(name) {}

  void replace_member(std::string_view key, std::shared_ptr<nn::Module> module);
  void remove_member(std::string_view key);
};

}  // namespace detail

namespace nn {

/// Passes its arguments to the first module, and each module's result to the next. It also has
/// libtorch's `size`, `is_empty`, `ptr<T>`, `at<T>` and `[]`.
class SequentialImpl : public Cloneable<SequentialImpl, detail::IndexedModules> {
 public:
  SequentialImpl() : Cloneable("Sequential") {}
  template <class... Ms, class = std::void_t<detail::IfModule<Ms>...>,
            class = std::enable_if_t<!(sizeof...(Ms) == 1 &&
                                       (std::is_same_v<Ms, SequentialImpl&> && ...))>>
  explicit SequentialImpl(Ms&&... members) : SequentialImpl() {
    (push_back(std::forward<Ms>(members)), ...);
  }
  explicit SequentialImpl(std::initializer_list<NamedAnyModule> members);

  Tensor forward(Tensor input) const;
  /// Use this form if the arguments or the result are not a single tensor, and name the result's
  /// type as `Result`. The arguments follow AnyModule's rules.
  template <class Result = Tensor, class... Arguments>
  Result forward(Arguments&&... arguments) const {
    if constexpr (detail::TensorToTensor<Result, Arguments...>) {
      if (maps_tensors()) return forward(Tensor(std::forward<Arguments>(arguments)...));
    }
    return run(detail::any_values(std::forward<Arguments>(arguments)...)).template get<Result>();
  }

  template <class M, class = detail::IfModule<M>>
  void push_back(M&& module) {
    push_back(AnyModule(std::forward<M>(module)));
  }
  template <class M, class = detail::IfModule<M>>
  void push_back(std::string_view name, M&& module) {
    push_back(name, AnyModule(std::forward<M>(module)));
  }
  void push_back(AnyModule module);
  void push_back(std::string_view name, AnyModule module);
  template <class Container>
  void extend(const Container& members) {
    for (const auto& each : std::vector(members.begin(), members.end())) push_back(each);
  }

  auto begin() const noexcept { return steps_.begin(); }
  auto end() const noexcept { return steps_.end(); }

  void reset() override {}
  std::shared_ptr<Module> clone(const std::optional<Device>& device = {}) const override;

 private:
  bool maps_tensors() const;
  AnyValue run(std::vector<AnyValue> arguments) const;

  std::vector<AnyModule> steps_;
};

class Sequential : public ModuleHolder<SequentialImpl> {
 public:
  using ModuleHolder::ModuleHolder;
  using Impl = SequentialImpl;

  Sequential() = default;
  Sequential(std::initializer_list<NamedAnyModule> members)
      : ModuleHolder(std::make_shared<SequentialImpl>(members)) {}
};

/// A list of child modules of any type, with no `forward`. It also has libtorch's `size`,
/// `is_empty`, `ptr<T>`, `at<T>` and `[]`.
class ModuleListImpl : public Cloneable<ModuleListImpl, detail::IndexedModules> {
 public:
  ModuleListImpl() : Cloneable("ModuleList") {}
  template <class... Ms, class = std::void_t<detail::IfModule<Ms>...>,
            class = std::enable_if_t<!(sizeof...(Ms) == 1 &&
                                       (std::is_same_v<Ms, ModuleListImpl&> && ...))>>
  explicit ModuleListImpl(Ms&&... members) : ModuleListImpl() {
    (push_back(std::forward<Ms>(members)), ...);
  }

  template <class M>
  void push_back(M&& module) {
    append(detail::share_module(std::forward<M>(module)));
  }
  /// Inserts before position `index`. Later modules are renamed to their new positions.
  template <class M>
  void insert(std::size_t index, M&& module) {
    insert_at(index, detail::share_module(std::forward<M>(module)));
  }
  template <class Container>
  void extend(const Container& members) {
    for (const auto& each : std::vector(members.begin(), members.end())) push_back(each);
  }

  auto begin() const noexcept { return list().begin(); }
  auto end() const noexcept { return list().end(); }

  void reset() override {}
  std::shared_ptr<Module> clone(const std::optional<Device>& device = {}) const override;
};
ACCRUE_MODULE(ModuleList);

/// The implementation of `ModuleDict`: child modules of any type, by name, with no `forward`. Refer
/// to it as `ModuleDict` or `ModuleDictImpl`. It is a template only so that a program that does not
/// use it need not compile it.
template <class Key>
class BasicModuleDict : public Cloneable<BasicModuleDict<Key>, detail::NamedModules> {
  using Base = Cloneable<BasicModuleDict, detail::NamedModules>;

 public:
  using Items = std::vector<std::pair<Key, std::shared_ptr<Module>>>;

  BasicModuleDict() : Base("ModuleDict") {}
  explicit BasicModuleDict(const Items& members) : BasicModuleDict() { update(members); }
  explicit BasicModuleDict(const OrderedDict<Key, std::shared_ptr<Module>>& members)
      : BasicModuleDict(members.pairs()) {}

  std::size_t size() const noexcept { return dict_.size(); }
  bool empty() const noexcept { return dict_.is_empty(); }
  bool contains(const Key& key) const { return dict_.contains(key); }
  Items items() const { return dict_.pairs(); }
  std::vector<Key> keys() const { return dict_.keys(); }
  std::vector<std::shared_ptr<Module>> values() const { return dict_.values(); }
  auto begin() const noexcept { return dict_.begin(); }
  auto end() const noexcept { return dict_.end(); }

  std::shared_ptr<Module> operator[](const Key& key) const { return dict_[key]; }
  /// It is an error if the module is not a `T`.
  template <class T>
  T& at(const Key& key) const {
    Module& module = *dict_[key];
    if (!module.as<T>()) detail::fail_value_type("the module", typeid(module), typeid(T));
    return *module.as<T>();
  }

  /// Adds modules, or replaces those of the same names.
  void update(const Items& members) {
    for (const auto& [key, module] : members) {
      if (contains(key)) {
        this->replace_member(key, module);
        dict_[key] = module;
      } else {
        dict_.insert(key, this->register_module(key, module));
      }
    }
  }
  template <class Container>
  void update(const Container& members) {
    for (const auto& each : members) update(Items{{each.key(), each.value()}});
  }
  std::shared_ptr<Module> pop(const Key& key) {
    std::shared_ptr<Module> module = dict_[key];
    this->remove_member(key);
    dict_.erase(key);
    return module;
  }
  void clear() {
    for (const Key& key : keys()) this->remove_member(key);
    dict_.clear();
  }

  void reset() override {}
  std::shared_ptr<Module> clone(const std::optional<Device>& device = {}) const override {
    if (typeid(*this) != typeid(BasicModuleDict)) return Base::clone(device);
    Items copies = items();
    for (auto& each : copies) each.second = each.second->clone(device);
    return this->with_same_mode(std::make_shared<BasicModuleDict>(copies));
  }

 private:
  OrderedDict<Key, std::shared_ptr<Module>> dict_;
};
using ModuleDictImpl = BasicModuleDict<std::string>;
ACCRUE_LAYER(ModuleDict);

/// Wraps a function as a module, as in `Functional(relu)` or `Functional(leaky_relu, 0.2)`.
class FunctionalImpl : public Cloneable<FunctionalImpl> {
 public:
  explicit FunctionalImpl(std::function<Tensor(Tensor)> function);
  /// Each call is `function(input, arguments...)`.
  template <class Function, class... Arguments,
            std::enable_if_t<(sizeof...(Arguments) > 0), int> = 0>
  explicit FunctionalImpl(Function function, Arguments... arguments)
      : FunctionalImpl([=](Tensor&& input) { return function(std::move(input), arguments...); }) {}

  Tensor forward(Tensor input) const { return function_(std::move(input)); }
  void reset() override {}
  bool is_serializable() const override { return false; }

 private:
  std::function<Tensor(Tensor)> function_;
};
ACCRUE_MODULE(Functional);

}  // namespace nn
}  // namespace accrue
