// The library under observation, as `torch`, and the few things that the two spell differently.
#pragma once

#include <accrue/accrue.h>

#include <exception>
#include <functional>
#include <memory>
#include <utility>

#ifndef CONFORMANCE_LIBTORCH
namespace torch = accrue;
#endif

namespace accrue::test {

using LeafHook = std::function<void(const Tensor&)>;

#ifdef CONFORMANCE_LIBTORCH

/// libtorch leaves this hook's public form to Python.
inline void after_accumulation(const Tensor& leaf, LeafHook hook) {
  struct Adapter : autograd::PostAccumulateGradHook {
    explicit Adapter(LeafHook hook) : call(std::move(hook)) {}
    void operator()(const Tensor& tensor) override { call(tensor); }
    LeafHook call;
  };
  autograd::impl::set_post_acc_grad_hooks(leaf, std::make_unique<Adapter>(std::move(hook)));
}

inline void silence_warnings() {
  static struct : c10::WarningHandler {
    void process(const c10::Warning& /*warning*/) override {}
  } handler;
  c10::WarningUtils::set_warning_handler(&handler);
}

/// what() would resolve a backtrace, which takes longer than all the rest.
inline const char* message_of(const std::exception& error) {
  const auto* const own = dynamic_cast<const c10::Error*>(&error);
  return own ? own->what_without_backtrace() : error.what();
}

#else

inline const char* message_of(const std::exception& error) { return error.what(); }

inline void after_accumulation(const Tensor& leaf, LeafHook hook) {
  leaf.register_post_accumulate_grad_hook(std::move(hook));
}

inline void silence_warnings() {
  set_warning_handler([](std::string_view) {});
}

#endif

}  // namespace accrue::test
