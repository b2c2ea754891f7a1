# cmake -B build -DCMAKE_PREFIX_PATH=<libtorch> && cmake --build build
# python call.py build/libsum_gradients.so
cmake_minimum_required(VERSION 3.22)
project(sum_gradients LANGUAGES CXX)

find_package(Torch REQUIRED)
# A copy of that folder is all that an extension needs. find_package(accrue) works too.
add_subdirectory(../../compat compat)

add_library(sum_gradients MODULE sum_gradients.cpp)
target_link_libraries(sum_gradients PRIVATE accrue::compat torch)
