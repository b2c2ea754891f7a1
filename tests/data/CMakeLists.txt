accrue_add_test(data_tests
  SOURCES
    datasets_test.cpp
    loader_test.cpp
    samplers_test.cpp
  LIBRARIES test_support
)
if(ACCRUE_SANITIZE)
  target_compile_definitions(data_tests PRIVATE ACCRUE_SANITIZED)
endif()
