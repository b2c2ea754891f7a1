# Looks for locks that a forked child may find held, and for thread_local objects that are gone by
# the time the program's own destructors run: cmake -DROOT=<source tree> -P shared_state.cmake
cmake_minimum_required(VERSION 3.22)

file(GLOB_RECURSE sources RELATIVE "${ROOT}" "${ROOT}/kernels/*" "${ROOT}/runtime/*")
list(FILTER sources INCLUDE REGEX "\\.(h|inl|cpp)$")
if(NOT sources)
  message(FATAL_ERROR "no sources under ${ROOT}")
endif()
# The first three are the remedies. The CUDA back end refuses all work in a child and after main.
list(FILTER sources EXCLUDE REGEX "^(kernels/(per_thread|shared)|runtime/core/mutex|runtime/backends/cuda/)")

foreach(file IN LISTS sources)
  file(READ "${ROOT}/${file}" code)
  string(REGEX REPLACE "//[^\n]*" "" code "${code}")
  if(code MATCHES "std::([a-z_]*mutex|call_once)")
    message(SEND_ERROR " ${file} has ${CMAKE_MATCH_0}: use a Mutex from runtime/core/mutex.h")
  endif()
  string(REPLACE "constinit thread_local" "" code "${code}")
  if(code MATCHES "thread_local[^;\n]*")
    message(SEND_ERROR " ${file} has ${CMAKE_MATCH_0}: use per_thread from kernels/per_thread.h, "
                       "or constinit for a value with no destructor")
  endif()
endforeach()
