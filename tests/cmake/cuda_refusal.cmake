# The gcc on the path claims a version that nvcc rejects.
cmake_minimum_required(VERSION 3.22)
include("${CMAKE_CURRENT_LIST_DIR}/support.cmake")

if(NOT HOST)
  find_program(gcc gcc REQUIRED)
  set(HOST "${gcc}")
endif()
unset(ENV{CUDAHOSTCXX})
write_program(gcc "exec '${HOST}' -U__GNUC__ -D__GNUC__=99 \"$@\"")

set(reason "cannot compile here.*CMAKE_CUDA_HOST_COMPILER.*unsupported GNU version")
run_cmake(0 "without the CUDA back end.*${reason}.*ACCRUE_HAS_CUDA is OFF" ${cuda_project})
run_cmake(1 "ACCRUE_CUDA is on, but.*${reason}" ${cuda_project} -DACCRUE_CUDA=ON)
run_cmake(0 "ACCRUE_HAS_CUDA is ON" ${cuda_project} -DACCRUE_CUDA=AUTO
          "-DCMAKE_CUDA_HOST_COMPILER=${HOST}")
