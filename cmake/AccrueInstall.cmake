# Installs the library, its headers and the files that find_package(accrue) reads.

include(CMakePackageConfigHelpers)


set(accrue_config_dir "${CMAKE_INSTALL_LIBDIR}/cmake/accrue")
get_target_property(accrue_library_type accrue TYPE)

# What the build links with is no guide for an installed tree: OpenMP::OpenMP_CXX would name the
# run-time library of the consumer's compiler rather than ours, and Eigen is not needed at all.
get_target_property(build_links accrue INTERFACE_LINK_LIBRARIES)
if(build_links)
  list(TRANSFORM build_links REPLACE "^.+$" "$<BUILD_INTERFACE:\\0>")
  set_target_properties(accrue PROPERTIES INTERFACE_LINK_LIBRARIES "${build_links}")
endif()

set(installed_links "")
set(accrue_needs_highway "")
if(accrue_library_type STREQUAL "STATIC_LIBRARY")
  get_target_property(highway_is_installed hwy::hwy IMPORTED)
  if(highway_is_installed)
    set(accrue_needs_highway "${hwy_VERSION}")
    list(APPEND installed_links hwy::hwy)
  else()
    # Kept in a folder of its own, so that it hides no Highway that is installed later.
    install(FILES "$<TARGET_FILE:hwy>" DESTINATION "${CMAKE_INSTALL_LIBDIR}/accrue")
    list(APPEND installed_links "$<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}/accrue/libhwy.a")
  endif()
  if("gomp" IN_LIST OpenMP_CXX_LIB_NAMES)
    # By name: GCC and Clang both find it, whichever version of GCC is installed.
    list(APPEND installed_links gomp)
  else()
    list(APPEND installed_links ${OpenMP_CXX_LIBRARIES})
  endif()
  list(APPEND installed_links Threads::Threads ${CMAKE_DL_LIBS})
  list(TRANSFORM installed_links REPLACE "^.+$" "$<INSTALL_INTERFACE:$<LINK_ONLY:\\0>>")
  set_property(TARGET accrue APPEND PROPERTY INTERFACE_LINK_LIBRARIES ${installed_links})
endif()

if(TARGET accrue_mpi)
  install(TARGETS accrue_mpi EXPORT accrue-mpi-targets)
  install(EXPORT accrue-mpi-targets NAMESPACE accrue:: DESTINATION "${accrue_config_dir}")
endif()
if(TARGET accrue_nccl)
  install(TARGETS accrue_nccl EXPORT accrue-nccl-targets)
  install(EXPORT accrue-nccl-targets NAMESPACE accrue:: DESTINATION "${accrue_config_dir}")
  install(FILES cmake/FindNCCL.cmake DESTINATION "${accrue_config_dir}")
endif()
if(TARGET accrue_cli)
  install(TARGETS accrue_cli)
endif()
if(TARGET accrue_bench_cuda)
  install(TARGETS accrue_bench_cuda LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}/accrue")
endif()
if(TARGET accrue_cuda)
  install(TARGETS accrue_cuda LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}/accrue")
  target_link_directories(accrue INTERFACE "$<INSTALL_INTERFACE:${CMAKE_INSTALL_LIBDIR}/accrue>")
endif()

set_target_properties(accrue_compat PROPERTIES EXPORT_NAME compat)
install(TARGETS accrue accrue_compat EXPORT accrue-targets
        INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY bench/include/ compat/include/ kernels/include/ runtime/include/
                  "${PROJECT_BINARY_DIR}/runtime/include/"
        TYPE INCLUDE FILES_MATCHING PATTERN "*.h")
set_target_properties(accrue_torch PROPERTIES EXPORT_NAME torch)
install(TARGETS accrue_torch EXPORT accrue-targets
        INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/accrue/torch-api")
install(DIRECTORY torch-api/include/ "${PROJECT_BINARY_DIR}/torch-api/include/"
        DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/accrue/torch-api")
install(FILES LICENSE README.md TYPE DOC)
install(EXPORT accrue-targets NAMESPACE accrue:: DESTINATION "${accrue_config_dir}")

configure_package_config_file(cmake/accrue-config.cmake.in accrue-config.cmake
                              INSTALL_DESTINATION "${accrue_config_dir}")
write_basic_package_version_file(accrue-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES compat/cmake/AccrueTorchVersion.cmake "${PROJECT_BINARY_DIR}/accrue-config.cmake"
              "${PROJECT_BINARY_DIR}/accrue-config-version.cmake"
        DESTINATION "${accrue_config_dir}")
