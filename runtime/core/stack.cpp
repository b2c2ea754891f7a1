#include "runtime/core/stack.h"

#include <pthread.h>

#include <cstdint>

namespace accrue::detail {
namespace {

struct Stack {
  void* bottom = nullptr;
  std::size_t bytes = 0;
};

Stack find_stack() {
  Stack stack;
#ifdef __linux__
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstack(&attributes, &stack.bottom, &stack.bytes);
    pthread_attr_destroy(&attributes);
  }
#endif
  return stack;
}

}  // namespace

std::size_t stack_left() {
  thread_local const Stack stack = find_stack();
  const std::uintptr_t left = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) -
                              reinterpret_cast<std::uintptr_t>(stack.bottom);
  return left <= stack.bytes ? left : SIZE_MAX;
}

}  // namespace accrue::detail
