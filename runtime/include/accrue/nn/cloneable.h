// The base of a module that can be copied deeply.
#pragma once

#include <accrue/nn/module.h>

#include <memory>
#include <optional>
#include <typeinfo>

namespace accrue::nn {

/// Implements `clone` for your module `Derived`. `Derived` must create and register all its
/// parameters, buffers and children in `reset`, and call that from its constructor. Its children
/// must be cloneable too. Leave `Base` at its default, which only accrue's own layers change.
template <class Derived, class Base = Module>
class Cloneable : public Base {
 public:
  using Base::Base;

  virtual void reset() = 0;

  std::shared_ptr<Module> clone(const std::optional<Device>& device = {}) const override {
    if (typeid(*this) != typeid(Derived)) return Module::clone(device);
    // Every module's header instantiates this, so it leaves the smart pointer to the library.
    return this->finish_clone(new Derived(static_cast<const Derived&>(*this)), device, reset_copy);
  }

 private:
  static void reset_copy(Module& copy) { static_cast<Cloneable&>(copy).reset(); }

  void become(Module& other) override {
    static_cast<Derived&>(*this) = static_cast<Derived&&>(other);
  }
};

}  // namespace accrue::nn
