// What cannot be tested in a cross-compiled build, which runs under qemu.
#pragma once

#include <gtest/gtest.h>

#ifdef ACCRUE_EMULATED
#define SKIP_IF_CHILD_CANNOT_START_THREADS() \
  GTEST_SKIP() << "qemu aborts when the child of a threaded process starts a thread"
#else
#define SKIP_IF_CHILD_CANNOT_START_THREADS() static_cast<void>(0)
#endif
