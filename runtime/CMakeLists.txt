include(CheckCXXSourceCompiles)
check_cxx_source_compiles([[
  #include <string>
  static_assert(_GLIBCXX_USE_CXX11_ABI);
  int main() {}
]] ACCRUE_HAS_CXX11_ABI)
if(ACCRUE_HAS_CXX11_ABI)
  set(ACCRUE_CXX11_ABI 1)
else()
  set(ACCRUE_CXX11_ABI 0)
endif()
configure_file(include/accrue/detail/config.h.in include/accrue/detail/config.h @ONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(accrue ${sources} $<TARGET_OBJECTS:accrue_kernels>)
add_library(accrue::accrue ALIAS accrue)
accrue_configure_target(accrue)
target_include_directories(accrue PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}/include>")
target_compile_options(accrue PRIVATE -fno-semantic-interposition)
target_link_libraries(accrue PRIVATE hwy::hwy Threads::Threads)
if(OpenMP_CXX_FOUND)
  target_link_libraries(accrue PRIVATE ${OpenMP_CXX_LIBRARIES})
endif()
