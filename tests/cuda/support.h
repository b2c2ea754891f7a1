// What the tests of the CUDA back end share. They run on a real GPU and under the stand-in alike.
#pragma once

#include <dlfcn.h>

#include "tests/streams/support.h"

class CudaTest : public DeviceTest {
 protected:
  void SetUp() override {
    if (!device().is_cuda()) GTEST_SKIP() << "ACCRUE_TEST_DEVICE names no CUDA device";
    DeviceTest::SetUp();
  }

  static Stream stream() { return current_stream(device()); }

  /// Whole numbers that every floating type holds, made on the CPU.
  static Tensor digits(IntArrayRef sizes, ScalarType type = kFloat32) {
    return randint(-4, 5, sizes).to(type);
  }
};

/// One of the stand-in's own functions, or null on a real GPU.
template <class Function>
Function* standin_function(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

inline constexpr ScalarType kFloatingTypes[] = {kFloat16, kBFloat16, kFloat32, kFloat64};
