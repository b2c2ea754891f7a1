// What the test's plug-in offers, as its symbol `plugin`.
#pragma once

#include <accrue/tensor.h>

namespace accrue::test {

struct Plugin {
  double (*gradient)();
  void (*train)();
  void (*train_when_unloaded)(double* result);
  void (*change_settings)();
  double (*draw)();
  void (*backward_to_nan)();
  void (*add_bad_shapes)();
  Tensor (*square)(const Tensor& x);
};

}  // namespace accrue::test
