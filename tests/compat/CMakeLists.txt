# The parts of the shim that need no PyTorch. compat/suite has the tests for the real libraries.
accrue_add_test(compat_tests SOURCES add_test.cpp fake_order_test.cpp version_test.cpp
                LIBRARIES test_support accrue::compat)

set(includes "-I${PROJECT_SOURCE_DIR}" "-I${PROJECT_SOURCE_DIR}/compat/include")
set(strict -fsyntax-only -Wall -Wextra -Wpedantic -Wshadow -Werror)
set(cases "${CMAKE_CURRENT_SOURCE_DIR}/cases.cpp")

# Compiles cases.cpp with nothing but the compat headers, expecting exactly one error with `message`.
function(compat_error name macro message)
  add_test(NAME Compat.${name}
           COMMAND "${CMAKE_CXX_COMPILER}" -std=c++17 ${strict} -D${macro} ${includes} "${cases}")
  set_tests_properties(Compat.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${message}"
                       FAIL_REGULAR_EXPRESSION "error: .*error: ")
endfunction()

compat_error(UnknownFormIsOneReadableError UNKNOWN_FORM "none of the known forms")
compat_error(ConsumerStreamIsNeverDropped DROPPED_CONSUMER "takes no consumer stream")
compat_error(TakeNeedsAMovedBuffer TAKE_WITHOUT_MOVE "pass std::move")

add_test(NAME Compat.MacroOverridesTheForm COMMAND "${CMAKE_CXX_COMPILER}" -std=c++17 ${strict}
         -DACCRUE_COMPAT_ADD_ARITY=4 ${includes} "${cases}")
foreach(standard IN ITEMS 17 20)
  add_test(NAME Compat.CompilesAloneAsCxx${standard}
           COMMAND "${CMAKE_CXX_COMPILER}" -std=c++${standard} ${strict} ${includes} "${cases}")
endforeach()

add_test(NAME Compat.VersionsCompareInCMake
         COMMAND "${CMAKE_COMMAND}" "-DMODULE=${PROJECT_SOURCE_DIR}/compat/cmake/AccrueTorchVersion.cmake"
                 -P "${CMAKE_CURRENT_SOURCE_DIR}/versions.cmake")
