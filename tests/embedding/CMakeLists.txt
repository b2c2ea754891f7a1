# What a host program may do around the library: exit, fork, load plug-ins, and change floating-point modes.
# OpenMP rules out the precompiled header that comes with test_support.
accrue_add_test(embedding_tests SOURCES float_mode_test.cpp fork_test.cpp LIBRARIES accrue)
if(OpenMP_CXX_FOUND AND NOT ACCRUE_SANITIZE MATCHES "thread")
  target_link_libraries(embedding_tests PRIVATE OpenMP::OpenMP_CXX)
endif()
if(ACCRUE_SANITIZE)
  target_compile_definitions(embedding_tests PRIVATE ACCRUE_SANITIZED)
endif()

add_executable(late_training late_training.cpp)
accrue_configure_target(late_training)
target_link_libraries(late_training PRIVATE accrue)
add_dependencies(embedding_tests late_training)  # CI builds a test by its label.
foreach(owner IN ITEMS Static MainThreadLocal ThreadLocal ThreadKey)
  add_test(NAME Destructors.MayTrainAndSave.${owner} COMMAND late_training ${owner})
  set_tests_properties(Destructors.MayTrainAndSave.${owner} PROPERTIES LABELS embedding_tests)
endforeach()

add_test(NAME Sources.UseOnlyLocksAndThreadStateThatSurviveForkAndExit
         COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}"
                 -P "${CMAKE_CURRENT_SOURCE_DIR}/shared_state.cmake")

# accrue_add_binary(<name> SHARED|MODULE) builds <name>.cpp as a user's library would be.
function(accrue_add_binary name type)
  add_library(embedded_${name} ${type} ${name}.cpp)
  accrue_configure_target(embedded_${name})
  target_compile_options(embedded_${name} PRIVATE -O0)
  target_link_libraries(embedded_${name} PRIVATE accrue)
endfunction()

accrue_add_binary(own_library SHARED)
accrue_add_test(own_library_tests SOURCES own_library_test.cpp LIBRARIES accrue embedded_own_library)

if(NOT BUILD_SHARED_LIBS)
  accrue_add_binary(plugin MODULE)
  accrue_add_test(plugin_host_tests SOURCES plugin_test.cpp LIBRARIES accrue ${CMAKE_DL_LIBS})
  target_compile_definitions(plugin_host_tests PRIVATE PLUGIN_PATH="$<TARGET_FILE:embedded_plugin>")
  add_dependencies(plugin_host_tests embedded_plugin)
endif()

if(NOT BUILD_SHARED_LIBS AND NOT ACCRUE_SANITIZE)
  add_test(NAME Symbols.OnlySharedStateIsExportedAndNoneIsMissing
           COMMAND "${CMAKE_COMMAND}" "-DNM=${CMAKE_NM}" "-DREADELF=${CMAKE_READELF}"
                   "-DARCHIVE=$<TARGET_FILE:accrue>" "-DVERSION=${PROJECT_VERSION}"
                   -P "${CMAKE_CURRENT_SOURCE_DIR}/symbols.cmake")
endif()
