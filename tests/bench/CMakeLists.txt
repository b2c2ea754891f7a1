accrue_add_test(bench_tests SOURCES files_test.cpp LIBRARIES accrue_bench_results)

if(NOT Python3_FOUND)
  message(WARNING "accrue: without Python 3, `accrue bench` is not tested.")
  return()
endif()

set(environment "ACCRUE=$<TARGET_FILE:accrue_cli>" "CXX=${CMAKE_CXX_COMPILER}")
set(parts results run kernels)
if(ACCRUE_HAS_CUDA)
  list(APPEND environment "ACCRUE_STANDIN=${ACCRUE_STANDIN_DIR}")
  list(APPEND parts cuda)
endif()
foreach(part IN LISTS parts)
  add_test(NAME Cli.bench.${part} COMMAND ${accrue_unittest} ${part}_test
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(Cli.bench.${part} PROPERTIES LABELS cli_tests TIMEOUT 600
                       ENVIRONMENT "${environment}")
endforeach()
