# One set of sources, built against accrue and against libtorch. docs/differences.md describes it.

set(ACCRUE_CONFORMANCE_LIBTORCH "" CACHE PATH "A folder with libtorch 2.13's include/ and lib/")

add_library(conformance_comparison OBJECT compare/comparison.cpp)
accrue_configure_target(conformance_comparison)
target_compile_options(conformance_comparison PRIVATE -O0 ${ACCRUE_TEST_FLAGS})

accrue_add_test(conformance_tests SOURCES compare/comparison_test.cpp
                LIBRARIES conformance_comparison)
target_compile_definitions(conformance_tests PRIVATE SOURCE_ROOT="${PROJECT_SOURCE_DIR}")

add_executable(conformance_compare EXCLUDE_FROM_ALL compare/main.cpp)
accrue_configure_target(conformance_compare)
target_compile_options(conformance_compare PRIVATE -O0)
target_link_libraries(conformance_compare PRIVATE conformance_comparison)

function(add_observer name)
  add_executable(${name} EXCLUDE_FROM_ALL
    observe/accumulation.cpp
    observe/data.cpp
    observe/convolutions.cpp
    observe/differences.cpp
    observe/errors.cpp
    observe/functions.cpp
    observe/graphs.cpp
    observe/main.cpp
    observe/mixtures.cpp
    observe/modules.cpp
    observe/ops.cpp
    observe/optimizers.cpp
    observe/passes.cpp
    observe/record.cpp
    observe/samples.cpp
    observe/tensors.cpp
    ../ops/op_cases.cpp
    ../ops/op_cases_convolution.cpp
    ../ops/op_cases_elementwise.cpp
    ../ops/op_cases_layer.cpp
    ../ops/op_cases_product.cpp
    ../ops/op_cases_reduction.cpp
    ../ops/op_cases_shape.cpp
    ../ops/reference.cpp
    ../support/random_graph.cpp
  )
  accrue_configure_target(${name})
  accrue_unity_build(${name})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE accrue::compat)
endfunction()

add_observer(conformance_accrue)
target_link_libraries(conformance_accrue PRIVATE accrue::accrue)

if(NOT ACCRUE_CONFORMANCE_LIBTORCH)
  add_test(NAME Conformance.Libtorch COMMAND "${CMAKE_COMMAND}" -E echo
           "Skipped: set ACCRUE_CONFORMANCE_LIBTORCH to a folder that holds libtorch 2.13.")
  set_tests_properties(Conformance.Libtorch PROPERTIES SKIP_REGULAR_EXPRESSION "^Skipped"
                       LABELS conformance_tests)
  return()
endif()

set(torch "${ACCRUE_CONFORMANCE_LIBTORCH}")
if(NOT EXISTS "${torch}/include/torch/csrc/api/include/torch/torch.h")
  message(FATAL_ERROR "ACCRUE_CONFORMANCE_LIBTORCH: ${torch} has no include/torch folder.")
endif()

add_observer(conformance_libtorch)
set_target_properties(conformance_libtorch PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_compile_definitions(conformance_libtorch PRIVATE CONFORMANCE_LIBTORCH)
target_include_directories(conformance_libtorch PRIVATE libtorch)
target_include_directories(conformance_libtorch SYSTEM PRIVATE "${torch}/include"
                           "${torch}/include/torch/csrc/api/include")
target_link_directories(conformance_libtorch PRIVATE "${torch}/lib")
target_link_libraries(conformance_libtorch PRIVATE torch_cpu c10)

add_custom_target(conformance ALL)
add_dependencies(conformance conformance_accrue conformance_compare conformance_libtorch)
add_test(NAME Conformance.Libtorch
         COMMAND "${CMAKE_COMMAND}" "-DLIBTORCH=$<TARGET_FILE:conformance_libtorch>"
                 "-DACCRUE=$<TARGET_FILE:conformance_accrue>"
                 "-DCOMPARE=$<TARGET_FILE:conformance_compare>"
                 -P "${CMAKE_CURRENT_SOURCE_DIR}/run.cmake")
set_tests_properties(Conformance.Libtorch PROPERTIES LABELS conformance_tests TIMEOUT 600)
