# cmake -DMODULE=<AccrueTorchVersion.cmake> -P versions.cmake
cmake_minimum_required(VERSION 3.22)
include("${MODULE}")

if(DEFINED TEXT)
  accrue_parse_torch_version(ignored "${TEXT}")
  return()
endif()

set(earlier 0.1)
foreach(later IN ITEMS 1.13.1 2.0.0 v2.9 2.9.1+cu128 2.10.0a0+gitabc 2.10.1.dev20251101 3.0.0)
  accrue_torch_at_least(forwards ${later} ${earlier})
  accrue_torch_at_least(backwards ${earlier} ${later})
  accrue_torch_at_least(same ${later} ${later})
  if(NOT forwards OR backwards OR NOT same)
    message(SEND_ERROR "${earlier} does not come before ${later}")
  endif()
  set(earlier ${later})
endforeach()

accrue_parse_torch_version(short v2.9)
execute_process(COMMAND "${CMAKE_COMMAND}" "-DMODULE=${MODULE}" -DTEXT=2.x -P "${CMAKE_CURRENT_LIST_FILE}"
                ERROR_VARIABLE errors)
if(NOT short STREQUAL "2.9.0" OR NOT errors MATCHES "\"2.x\" is not a version")
  message(SEND_ERROR "v2.9 was read as ${short}, and 2.x gave: ${errors}")
endif()
