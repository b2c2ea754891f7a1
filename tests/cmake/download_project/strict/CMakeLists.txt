# A dependency that refuses any extension of the language, and then uses one.
cmake_minimum_required(VERSION 3.22)
project(strict LANGUAGES CXX)

string(APPEND CMAKE_CXX_FLAGS " -Wall -Werror -pedantic-errors")
file(WRITE "${PROJECT_BINARY_DIR}/strict.cpp" "int none[0];\n")
add_library(strict STATIC "${PROJECT_BINARY_DIR}/strict.cpp")
