include(GoogleTest)

set(ACCRUE_TEST_FLAGS "" CACHE STRING "More flags for the tests' own code, as a list")

if(CMAKE_CROSSCOMPILING_EMULATOR)
  add_compile_definitions(ACCRUE_EMULATED)
endif()

# Programs of tests start here, so that one in which no test passes fails.
add_library(test_main STATIC support/main.cpp)
accrue_configure_target(test_main)
target_compile_options(test_main PRIVATE -O0)
target_link_libraries(test_main PUBLIC GTest::gtest)
find_package(Python3 3.8 COMPONENTS Interpreter)
set(accrue_unittest "${Python3_EXECUTABLE}" -B "${CMAKE_CURRENT_SOURCE_DIR}/support/run_tests.py")

# Settings on which a precompiled header and its users must agree.
function(accrue_allow_precompiled_header target)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  accrue_cache_precompiled_header(${target})
endfunction()

# accrue_configure_test(<program> <libraries>...)
function(accrue_configure_test name)
  accrue_configure_target(${name})
  accrue_unity_build(${name})
  target_link_libraries(${name} PRIVATE ${ARGN} GTest::gmock test_main)
  # Tests spend their time in the library; optimising them would only slow the build.
  target_compile_options(${name} PRIVATE -O0 ${ACCRUE_TEST_FLAGS})
  if(test_support IN_LIST ARGN)
    accrue_allow_precompiled_header(${name})
    target_precompile_headers(${name} REUSE_FROM test_support)
  endif()
endfunction()

# ThreadSanitizer runs only the tests with Thread in their name. If a list of sources has some, this
# drops its other files of tests.
function(accrue_keep_thread_tests sources)
  set(tests ${${sources}})
  list(FILTER tests INCLUDE REGEX "_test\\.cpp$")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${tests})
  set(others "")
  foreach(file IN LISTS tests)
    file(STRINGS "${file}" mentions REGEX Thread)
    if(NOT mentions)
      list(APPEND others "${file}")
    endif()
  endforeach()
  if(NOT others STREQUAL tests)
    list(REMOVE_ITEM ${sources} ${others})
    set(${sources} ${${sources}} PARENT_SCOPE)
  endif()
endfunction()

# accrue_add_test(<name> SOURCES <files>... LIBRARIES <targets>...); each test is labelled <name>.
function(accrue_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  if(ACCRUE_SANITIZE STREQUAL "thread")
    accrue_keep_thread_tests(arg_SOURCES)
  endif()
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
  foreach(program IN ITEMS accumulate_tests compat_tests engine_tests io_tests nn_tests op_tests train_tests)
    add_test(NAME Device.${name}.${program} COMMAND ${program} --gtest_brief=1
             --gtest_filter=-${left_out})
    set_tests_properties(Device.${name}.${program} PROPERTIES ENVIRONMENT "${ARGN}" TIMEOUT 1200
                         LABELS ${program})
  endforeach()
endfunction()

# Lets Open MPI run in a container, with more ranks than cores, through shared memory alone.
set(mpi_environment OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMP_NUM_THREADS=1
    OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
    OMPI_MCA_pml=ob1 OMPI_MCA_btl=^tcp,openib,ofi OMPI_MCA_btl_vader_single_copy_mechanism=none)

if(ACCRUE_HAS_CUDA)
  add_subdirectory(standin)
endif()
if(TARGET accrue)
  add_subdirectory(support)
  add_subdirectory(accumulate)
  add_subdirectory(conformance)
  add_subdirectory(compat)
  add_subdirectory(data)
  add_subdirectory(embedding)
  add_subdirectory(engine)
  add_subdirectory(io)
  add_subdirectory(nn)
  add_subdirectory(ops)
  add_subdirectory(plugin)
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
add_subdirectory(cmake)
add_subdirectory(harness)
add_subdirectory(layering)
add_subdirectory(consumer)
if(TARGET accrue_cli)
  add_subdirectory(compat/tool)
endif()
if(ACCRUE_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(ACCRUE_HAS_CUDA)
  add_subdirectory(cuda)
endif()
if(ACCRUE_BUILD_BENCH)
  add_subdirectory(bench)
endif()
