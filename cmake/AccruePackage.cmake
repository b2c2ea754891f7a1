# CPack settings: an archive everywhere, and a Debian package where dpkg exists.

set(CPACK_GENERATOR TGZ)
find_program(ACCRUE_DPKG dpkg)
mark_as_advanced(ACCRUE_DPKG)
if(ACCRUE_DPKG)
  list(APPEND CPACK_GENERATOR DEB)
endif()

set(CPACK_PACKAGE_CONTACT "The accrue authors")
set(CPACK_PACKAGE_VENDOR "${CPACK_PACKAGE_CONTACT}")
set(CPACK_PACKAGE_DESCRIPTION "The library, its headers and its CMake package.")
set(CPACK_PACKAGE_FILE_NAME
    "accrue-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_RESOURCE_FILE_LICENSE "${PROJECT_SOURCE_DIR}/LICENSE")
set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_IGNORE_FILES "/\\.git/" "^${PROJECT_SOURCE_DIR}/build[^/]*/")
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_PACKAGE_NAME libaccrue-dev)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)

# dpkg-shlibdeps reads a shared library's needs from the file; an archive does not record them.
set(depends "g++ | c++-compiler")
if(accrue_library_type STREQUAL "SHARED_LIBRARY")
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
elseif("gomp" IN_LIST OpenMP_CXX_LIB_NAMES)
  list(APPEND depends libgomp1)
elseif(OpenMP_CXX_FOUND)
  string(REGEX MATCH "^[0-9]+" clang_major "${CMAKE_CXX_COMPILER_VERSION}")
  list(APPEND depends libomp-${clang_major}-dev)
endif()
if(accrue_needs_highway)
  list(APPEND depends "libhwy-dev (>= ${accrue_needs_highway})")
endif()
list(JOIN depends ", " CPACK_DEBIAN_PACKAGE_DEPENDS)

include(CPack)
