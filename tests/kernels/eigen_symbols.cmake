# Fails if a build of Eigen for a wider instruction set has code that a machine without that set
# could reach: a function that the linker may share with other objects, or a static initialiser.
list(FILTER OBJECTS INCLUDE REGEX "eigen_avx")
if(NOT OBJECTS)
  message("Skipped: this build has Eigen for one instruction set only")
endif()
foreach(object IN LISTS OBJECTS)
  string(REGEX MATCH "eigen_avx[0-9]+" build "${object}")
  execute_process(COMMAND "${NM}" --defined-only "${object}" OUTPUT_VARIABLE symbols
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " ([TW] |t _GLOBAL__sub_I)[^\n]*" reachable "${symbols}")
  if(NOT reachable MATCHES "${build}")
    message(FATAL_ERROR "${object} does not define ${build}")
  endif()
  # Clang's helper for a throw through noexcept is two calls, whatever the instruction set.
  list(FILTER reachable EXCLUDE REGEX "^ [TW] .*(${build}|__clang_call_terminate)")
  if(reachable)
    message(FATAL_ERROR "${object} shares code with the rest of the program: ${reachable}")
  endif()
endforeach()
