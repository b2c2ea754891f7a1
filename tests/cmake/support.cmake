# What the scripts that configure a project share.
file(REMOVE_RECURSE "${SCRATCH}")

function(write_program name text)
  file(WRITE "${SCRATCH}/bin/${name}" "#!/bin/sh\n${text}\n")
  file(CHMOD "${SCRATCH}/bin/${name}" PERMISSIONS OWNER_READ OWNER_EXECUTE)
endfunction()
set(ENV{PATH} "${SCRATCH}/bin:$ENV{PATH}")

# run_cmake(<status> <pattern> <argument>...) expects that status, and output that matches.
function(run_cmake status pattern)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "")
  execute_process(COMMAND "${CMAKE_COMMAND}" ${arg_UNPARSED_ARGUMENTS} RESULT_VARIABLE result
                  OUTPUT_VARIABLE output ERROR_VARIABLE output)
  string(REGEX REPLACE "[ \n]+" " " words "${output}")
  if(NOT result MATCHES "^${status}$" OR NOT words MATCHES "${pattern}")
    message(FATAL_ERROR "${ARGN}: expected status ${status} and \"${pattern}\", got ${result} and\n"
                        "${output}")
  endif()
endfunction()

set(common -B "${SCRATCH}/build" -G "${GENERATOR}" "-DROOT=${ROOT}" "-DCMAKE_CXX_COMPILER=${CXX}")
set(cuda_project ${common} -S "${CMAKE_CURRENT_LIST_DIR}/cuda_project"
    "-DCMAKE_CUDA_COMPILER=${NVCC}" "-DCUDAToolkit_ROOT=${TOOLKIT}")
