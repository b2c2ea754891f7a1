# PyTorch's versions in CMake. find_package(accrue) and add_subdirectory both define these.

# accrue_parse_torch_version(<variable> <text>) turns "v2.9", "2.9.1+cu128" or "2.10.0a0+gitabc" into
# three numbers, such as 2.10.0. Anything else is an error.
function(accrue_parse_torch_version variable text)
  set(suffix "((a|b|-?rc|\\.post|\\.dev)[0-9]+)*(\\+[-._A-Za-z0-9]+)?")
  if(NOT text MATCHES "^v?([0-9]+\\.[0-9]+)(\\.[0-9]+)?${suffix}$")
    message(FATAL_ERROR "accrue_parse_torch_version: \"${text}\" is not a version such as 2.9.1.")
  endif()
  if("${CMAKE_MATCH_2}" STREQUAL "")
    set(CMAKE_MATCH_2 .0)
  endif()
  set(${variable} "${CMAKE_MATCH_1}${CMAKE_MATCH_2}" PARENT_SCOPE)
endfunction()

# accrue_torch_at_least(<variable> <version> <wanted>) sets it to TRUE or FALSE.
function(accrue_torch_at_least variable version wanted)
  accrue_parse_torch_version(have "${version}")
  accrue_parse_torch_version(need "${wanted}")
  if(have VERSION_LESS need)
    set(${variable} FALSE PARENT_SCOPE)
  else()
    set(${variable} TRUE PARENT_SCOPE)
  endif()
endfunction()
