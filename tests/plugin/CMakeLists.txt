# Loading libaccrue_cuda.so. These need no CUDA Toolkit.
add_library(stale_plugin MODULE stale_plugin.cpp)
accrue_configure_target(stale_plugin)

accrue_add_test(plugin_tests SOURCES stale_plugin_test.cpp LIBRARIES test_support)
add_dependencies(plugin_tests stale_plugin)
set_property(SOURCE stale_plugin_test.cpp PROPERTY
             COMPILE_DEFINITIONS "STALE_PLUGIN=\"$<TARGET_FILE:stale_plugin>\"")

add_test(NAME Plugin.AbiNumberChangesWithTheContractAlone
         COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}"
                 "-DCOPY=${CMAKE_CURRENT_BINARY_DIR}/tree"
                 -P "${CMAKE_CURRENT_SOURCE_DIR}/abi_number.cmake")
