include(GoogleTest)

# Settings on which a precompiled header and its users must agree, and without which ccache
# refuses to cache either.
function(accrue_allow_precompiled_header target)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  if(CMAKE_CXX_COMPILER_LAUNCHER MATCHES "ccache")
    set_property(TARGET ${target} PROPERTY CXX_COMPILER_LAUNCHER
                 env CCACHE_SLOPPINESS=pch_defines,time_macros ${CMAKE_CXX_COMPILER_LAUNCHER})
    target_compile_options(${target} PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>"
                           "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
  endif()
endfunction()

# accrue_configure_test(<program> <libraries>...)
function(accrue_configure_test name)
  accrue_configure_target(${name})
  target_link_libraries(${name} PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  # Tests spend their time in the library; optimising them would only slow the build.
  target_compile_options(${name} PRIVATE -O0)
  if(test_support IN_LIST ARGN)
    accrue_allow_precompiled_header(${name})
    target_precompile_headers(${name} REUSE_FROM test_support)
  endif()
endfunction()

# accrue_add_test(<name> SOURCES <files>... LIBRARIES <targets>...); each test is labelled <name>.
function(accrue_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  accrue_configure_test(${name} ${arg_LIBRARIES})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES LABELS "${name}" TIMEOUT 600)
endfunction()

# accrue_add_device_suite(<name> <VARIABLE=value>...) runs the tests of operations, the engine and
# modules again in that environment. Each program is one CTest entry, and prints what it skipped.
function(accrue_add_device_suite name)
  set(left_out *Huge*)
  if(ACCRUE_SANITIZE)
    string(APPEND left_out :DeepGraph.*)  # Millions of checked launches would take minutes.
  endif()
  foreach(program IN ITEMS compat_tests engine_tests io_tests nn_tests op_tests train_tests)
    add_test(NAME Device.${name}.${program} COMMAND ${program} --gtest_brief=1
             --gtest_filter=-${left_out})
    set_tests_properties(Device.${name}.${program} PROPERTIES ENVIRONMENT "${ARGN}" TIMEOUT 1200
                         LABELS ${program})
  endforeach()
endfunction()

if(TARGET accrue)
  add_subdirectory(support)
  add_subdirectory(conformance)
  add_subdirectory(compat)
  add_subdirectory(engine)
  add_subdirectory(io)
  add_subdirectory(nn)
  add_subdirectory(ops)
  add_subdirectory(streams)
  add_subdirectory(train)
  foreach(device IN ITEMS sim:0 sim:2)
    foreach(stream IN ITEMS default side)
      accrue_add_device_suite(${device}.${stream} ACCRUE_TEST_DEVICE=${device}
                              ACCRUE_TEST_STREAM=${stream} ACCRUE_TEST_SEEDS=60)
    endforeach()
  endforeach()
endif()
add_subdirectory(kernels)
add_subdirectory(layering)
add_subdirectory(consumer)
if(TARGET accrue_cli)
  add_subdirectory(cli)
endif()
if(ACCRUE_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(ACCRUE_HAS_CUDA)
  add_subdirectory(standin)
  add_subdirectory(cuda)
endif()
