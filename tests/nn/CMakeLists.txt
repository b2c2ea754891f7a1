accrue_add_test(nn_tests
  SOURCES
    clip_test.cpp
    compat_test.cpp
    gradcheck_test.cpp
    layers_test.cpp
    module_test.cpp
    optimizer_test.cpp
    raw_kernels_test.cpp
  LIBRARIES test_support accrue::compat
)

# Counting allocations replaces malloc, as the sanitizers do.
if(NOT ACCRUE_SANITIZE)
  target_sources(nn_tests PRIVATE allocation_test.cpp "${PROJECT_SOURCE_DIR}/bench/memory_probe.cpp")
endif()

# Compiles compat_cases.cpp as C++17, with nothing but the compat headers, expecting `message`.
function(compat_case name macro message)
  add_test(NAME Compat.${name}
           COMMAND "${CMAKE_CXX_COMPILER}" -std=c++17 -fsyntax-only -Wall -Wextra -Wpedantic -Werror
                   -D${macro} "-I${PROJECT_SOURCE_DIR}" "-I${PROJECT_SOURCE_DIR}/compat/include"
                   "${CMAKE_CURRENT_SOURCE_DIR}/compat_cases.cpp")
  if(message)
    set_tests_properties(Compat.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${message}"
                         FAIL_REGULAR_EXPRESSION "error: .*error: ")
  endif()
endfunction()

compat_case(CompilesAloneAsCxx17 KNOWN_FORMS "")
compat_case(UnknownFormIsOneReadableError UNKNOWN_FORM "none of the known forms")
compat_case(ConsumerStreamIsNeverDropped DROPPED_CONSUMER "takes no consumer stream")
