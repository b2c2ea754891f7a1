# Fails unless the first C++ block of README.md is examples/quickstart.cpp.
file(READ "${ROOT}/README.md" readme)
file(READ "${ROOT}/examples/quickstart.cpp" example)
string(REGEX MATCH "```cpp\n([^`]*)```" _ "${readme}")
if(NOT "${CMAKE_MATCH_1}" STREQUAL "${example}")
  message(FATAL_ERROR "The first cpp block of README.md differs from examples/quickstart.cpp.")
endif()
