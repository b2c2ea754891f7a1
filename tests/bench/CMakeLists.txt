accrue_add_test(bench_tests SOURCES files_test.cpp statistics_test.cpp
                LIBRARIES accrue_bench_driver accrue_bench_results)

if(NOT Python3_FOUND)
  message(WARNING "accrue: without Python 3, `accrue bench` is not tested.")
  return()
endif()

set(environment "ACCRUE=$<TARGET_FILE:accrue_cli>" "CXX=${CMAKE_CXX_COMPILER}")

# bench_test(<name> <what unittest runs>)
function(bench_test name tests)
  add_test(NAME Cli.bench.${name} COMMAND ${accrue_unittest} ${tests}
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(Cli.bench.${name} PROPERTIES LABELS cli_tests TIMEOUT 600
                       ENVIRONMENT "${environment}")
endfunction()

foreach(part IN ITEMS results run kernels peers transformer)
  bench_test(${part} ${part}_test)
endforeach()
bench_test(python python_test.Plain)
bench_test(profile profile_test.Cpu)
if(ACCRUE_TEST_PYTHON)
  list(APPEND environment "ACCRUE_TEST_PYTHON=${ACCRUE_TEST_PYTHON}")
  bench_test(HugePytorch "python_test.Pytorch;profile_test.Pytorch")
endif()
if(ACCRUE_HAS_CUDA)
  list(APPEND environment "ACCRUE_STANDIN=${ACCRUE_STANDIN_DIR}")
  list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_include)
  list(APPEND environment "ACCRUE_CUDA_INCLUDE=${cuda_include}")
  bench_test(cuda cuda_test.StandIn)
  bench_test(profile_cuda profile_test.Cuda)
  bench_test(HugeCubBuild cuda_test.Cub)
endif()
