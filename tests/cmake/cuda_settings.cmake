# Each way to name architectures ends up in nvcc's command line.
cmake_minimum_required(VERSION 3.22)
include("${CMAKE_CURRENT_LIST_DIR}/support.cmake")

# expect_code(<pattern for the code that nvcc is asked for> <cmake flag>...)
function(expect_code pattern)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "")
  run_cmake(0 "ACCRUE_HAS_CUDA is ON" ${cuda_project} ${arg_UNPARSED_ARGUMENTS})
  file(READ "${SCRATCH}/build/compile_commands.json" commands)
  string(REGEX REPLACE "arch=compute_[0-9]+," "" commands "${commands}")
  string(REGEX MATCHALL "(compute|sm)_[0-9]+" code "${commands}")
  if(NOT code MATCHES "^${pattern}$")
    message(SEND_ERROR "${ARGN}: expected code for ${pattern}, got ${code}")
  endif()
endfunction()

write_program(nvidia-smi "exit 9")
if(HOST)
  set(ENV{CUDAHOSTCXX} "${HOST}")
endif()
set(ENV{CUDAARCHS} "86;89-real")
expect_code("compute_86;sm_86;sm_89")
unset(ENV{CUDAARCHS})
expect_code("compute_86;sm_86;sm_89")  # The build folder remembers.
expect_code("compute_80;sm_80;compute_90" "-DCMAKE_CUDA_ARCHITECTURES=80-real;90-virtual")
expect_code("compute_75;sm_75" -DACCRUE_CUDA_ARCHITECTURES=75)
expect_code("sm_87" -DACCRUE_CUDA_ARCHITECTURES= -DCMAKE_CUDA_ARCHITECTURES=OFF
            -DCMAKE_CUDA_FLAGS=-arch=sm_87)

# With none named, a build that can be installed serves all common cards, or else this machine's.
expect_code("compute_7.;.*sm_75;sm_80;sm_86;sm_89;sm_90.*" -UCMAKE_CUDA_ARCHITECTURES
            -DCMAKE_CUDA_FLAGS=)
expect_code("compute_7.;sm_7." -DACCRUE_CUDA_PORTABLE=OFF)
write_program(nvidia-smi "echo 9.0; echo 8.6")
expect_code("compute_86;sm_86;sm_90")
