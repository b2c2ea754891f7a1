#include "runtime/core/stack.h"

#include <pthread.h>

#include <cstdint>

#include "kernels/per_thread.h"

namespace accrue::detail {
namespace {

struct Stack {
  Stack() {
#ifdef __linux__
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
      pthread_attr_getstack(&attributes, &bottom, &bytes);
      pthread_attr_destroy(&attributes);
    }
#endif
  }

  void* bottom = nullptr;
  std::size_t bytes = 0;
};

}  // namespace

std::size_t stack_left() {
  const Stack& stack = per_thread<Stack>();
  const std::uintptr_t left = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) -
                              reinterpret_cast<std::uintptr_t>(stack.bottom);
  return left <= stack.bytes ? left : SIZE_MAX;
}

}  // namespace accrue::detail
