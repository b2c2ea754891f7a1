# A libtorch project, in which only the find_package line has been changed.
cmake_minimum_required(VERSION 3.10)
project(ported CXX)

find_package(accrue REQUIRED COMPONENTS torch)
set(CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS} ${TORCH_CXX_FLAGS}")

add_executable(ported main.cpp)
target_link_libraries(ported "${TORCH_LIBRARIES}")
set_property(TARGET ported PROPERTY CXX_STANDARD 17)

enable_testing()
add_test(NAME Consumer.PortedProgramLearns COMMAND ported)
