// The base of a module that can be copied deeply.
#pragma once

#include <accrue/nn/module.h>

#include <memory>
#include <optional>
#include <typeinfo>

namespace accrue::nn {

/// Gives `Derived` a `clone`. `Derived` must make and register all its parameters, buffers and
/// children in `reset`, which its constructor calls. Its children must be cloneable too.
template <class Derived, class Base = Module>
class Cloneable : public Base {
 public:
  using Base::Base;

  virtual void reset() = 0;

  std::shared_ptr<Module> clone(const std::optional<Device>& device = {}) const override {
    if (typeid(*this) != typeid(Derived)) return Module::clone(device);
    const auto copy = std::make_shared<Derived>(static_cast<const Derived&>(*this));
    Cloneable& fresh = *copy;
    fresh.rebuild_from(*this, device, [&] { fresh.reset(); });
    return copy;
  }

 private:
  void become(Module& other) override {
    static_cast<Derived&>(*this) = std::move(static_cast<Derived&>(other));
  }
};

}  // namespace accrue::nn
