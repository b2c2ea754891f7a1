accrue_add_test(kernel_tests
  SOURCES
    support.cpp
  LIBRARIES accrue_kernels
)
