# Everything here runs under the stand-in. scripts/gpu_report.sh runs the same programs on a GPU.
set(coverage "${CMAKE_CURRENT_BINARY_DIR}/coverage")
set(standin "LD_LIBRARY_PATH=${ACCRUE_STANDIN_DIR}" "STANDIN_COVERAGE=${coverage}")

add_executable(cuda_tests accumulate_test.cpp backend_test.cpp host_program_test.cpp
               kernels_test.cpp tensor_cores_test.cpp)
accrue_configure_test(cuda_tests test_support CUDA::cudart)

accrue_add_test(cuda_table_tests SOURCES table_test.cpp LIBRARIES accrue_cuda_kernels)

# on_standin(<name> <program> <filter> <VARIABLE=value>...)
function(on_standin name program filter)
  add_test(NAME Cuda.${name} COMMAND ${program} --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(Cuda.${name} PROPERTIES ENVIRONMENT "${standin};${ARGN}" TIMEOUT 1200
                       LABELS cuda FIXTURES_REQUIRED CudaCoverageFolder FIXTURES_SETUP CudaRuns)
endfunction()

set(first ACCRUE_TEST_DEVICE=cuda:0 ACCRUE_TEST_SEEDS=10)
set(second ACCRUE_TEST_DEVICE=cuda:1 ACCRUE_TEST_SEEDS=10)
string(REGEX REPLACE "(.)$" ".\\1" lowest_capability "${accrue_lowest_architecture}")
set(no_peers STANDIN_PEER_ACCESS=0)
foreach(program IN ITEMS accumulate_tests compat_tests engine_tests io_tests nn_tests op_tests train_tests)
  on_standin(0.default.${program} ${program} -*Huge* ${first})
  on_standin(1.side.no_peers.${program} ${program} -*Huge* ${second} ${no_peers}
             ACCRUE_TEST_STREAM=side)
endforeach()
on_standin(Streams stream_tests StreamScenario.* ${first})
on_standin(CacheLimit stream_tests CacheLimit.* ${first})
on_standin(Streams.no_peers stream_tests StreamScenario.* ${first} ${no_peers})
on_standin(Backend cuda_tests -*Huge*:*NoContext* ${second} STANDIN_CAPABILITY=12.1,12.1,12.1,12.1)
on_standin(DestroyedStreams cuda_tests *EachJob* ${second} STANDIN_REUSE_HANDLES=0)
on_standin(OldDriver cuda_tests *EachJob* ${second} STANDIN_DRIVER=12020
           STANDIN_CAPABILITY=${lowest_capability})
on_standin(FailedTrial cuda_tests *FailedTrial* ${second} STANDIN_WRONG_MMA=1)
if(accrue_lowest_architecture LESS 80)
  on_standin(NoTensorCores cuda_tests HalfKernels.* ${second} STANDIN_CAPABILITY=${lowest_capability})
endif()
on_standin(NoContextOnDevice0 cuda_tests *NoContext* ${second})
if(TARGET fashion_mnist)
  on_standin(Example example_tests *OnTheDevice* ${second})
endif()

add_test(NAME Cuda.StartCoverage
         COMMAND sh -c "rm -rf \"$0\" && mkdir -p \"$0\"" "${coverage}")
add_test(NAME Cuda.EveryKernelHasRun COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${coverage}"
         -P "${PROJECT_SOURCE_DIR}/tests/standin/coverage.cmake")
set_tests_properties(Cuda.StartCoverage PROPERTIES FIXTURES_SETUP CudaCoverageFolder)
set_tests_properties(Cuda.EveryKernelHasRun PROPERTIES FIXTURES_REQUIRED CudaRuns)

add_test(NAME Cuda.KernelsUseWideAccessesAndTensorCores COMMAND "${CMAKE_COMMAND}"
  "-DOBJECTS=$<TARGET_OBJECTS:accrue_cuda_kernels>;$<TARGET_OBJECTS:accrue_tensor_core_kernels>"
  -P "${CMAKE_CURRENT_SOURCE_DIR}/machine_code.cmake")

if(TARGET gpt2_model)
  add_executable(step_traffic EXCLUDE_FROM_ALL step_traffic.cpp)
  accrue_configure_target(step_traffic)
  target_link_libraries(step_traffic PRIVATE gpt2_model ${CMAKE_DL_LIBS})
endif()

if(TARGET accrue_cli AND TARGET fashion_mnist)
  add_executable(static_tensor static_tensor.cpp)
  accrue_configure_target(static_tensor)
  target_link_libraries(static_tensor PRIVATE accrue)
  add_test(NAME Cuda.Programs
           COMMAND "${CMAKE_COMMAND}" "-DSTANDIN=${ACCRUE_STANDIN_DIR}"
                   -DLOWEST=${accrue_lowest_architecture}
                   "-DCLI=$<TARGET_FILE:accrue_cli>" "-DTRAIN=$<TARGET_FILE:fashion_mnist>"
                   "-DQUICKSTART=$<TARGET_FILE:quickstart>"
                   "-DTWO_DEVICES=$<TARGET_FILE:two_devices>"
                   "-DSTATIC_TENSOR=$<TARGET_FILE:static_tensor>"
                   -P "${CMAKE_CURRENT_SOURCE_DIR}/programs.cmake")
endif()
