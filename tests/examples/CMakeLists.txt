accrue_add_test(example_tests SOURCES dataset_test.cpp training_test.cpp
                LIBRARIES fashion_mnist_parts)
target_compile_definitions(example_tests
                           PRIVATE FASHION_MNIST_PROGRAM="$<TARGET_FILE:fashion_mnist>")
add_dependencies(example_tests fashion_mnist)

add_test(NAME Examples.ReadmeShowsTheQuickstart
         COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}"
                 -P "${CMAKE_CURRENT_SOURCE_DIR}/readme.cmake")

add_test(NAME Examples.CustomOpPassesGradcheck COMMAND custom_op)

add_test(NAME Examples.TwoDevicesLearnWithoutARace COMMAND two_devices)
add_test(NAME Examples.QuickstartFindsTheWeights COMMAND quickstart)
set(near_one "[^0-9.-]+(1|1\\.|1\\.000[0-9]*|0\\.999[0-9]*)")
set_tests_properties(Examples.QuickstartFindsTheWeights PROPERTIES PASS_REGULAR_EXPRESSION
                     "${near_one}${near_one}${near_one}${near_one}[^0-9.]")

accrue_add_test(lm_tests SOURCES lm_files_test.cpp lm_program_test.cpp lm_training_test.cpp
                LIBRARIES gpt2_model llama_model test_support)
target_compile_definitions(lm_tests PRIVATE TINY_MODELS="${CMAKE_CURRENT_SOURCE_DIR}/models"
  GPT2_PROGRAM="$<TARGET_FILE:gpt2>" LLAMA_PROGRAM="$<TARGET_FILE:llama>")
add_dependencies(lm_tests gpt2 llama)
add_test(NAME Examples.LanguageModelsTrainOnASideStream COMMAND lm_tests --gtest_filter=Lm.*)
set_tests_properties(Examples.LanguageModelsTrainOnASideStream PROPERTIES LABELS lm_tests
                     ENVIRONMENT "ACCRUE_TEST_DEVICE=sim:2;ACCRUE_TEST_STREAM=side")

# lm_ranks_test(<name> <the device of one process> <that of the ranks> <VARIABLE=value>...)
function(lm_ranks_test name one_device devices)
  add_test(NAME ${name} COMMAND "${CMAKE_COMMAND}" -DONE_DEVICE=${one_device} -DDEVICES=${devices}
           "-DLAUNCH=${MPIEXEC_EXECUTABLE};${MPIEXEC_NUMPROC_FLAG}"
           "-DFOLDER=${CMAKE_CURRENT_BINARY_DIR}/${name}" "-DMODELS=${CMAKE_CURRENT_SOURCE_DIR}/models"
           "-Dgpt2_PROGRAM=$<TARGET_FILE:gpt2>" "-Dllama_PROGRAM=$<TARGET_FILE:llama>"
           -P "${CMAKE_CURRENT_SOURCE_DIR}/lm_ranks.cmake")
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${mpi_environment};${ARGN}")
endfunction()

if(TARGET accrue_mpi)
  lm_ranks_test(Examples.LanguageModelsTrainUnderMpi cpu cpu)
endif()
if(TARGET accrue_mpi AND TARGET accrue_nccl)
  lm_ranks_test(Cuda.LanguageModelsTrainUnderNccl cuda:1 cuda "LD_LIBRARY_PATH=${ACCRUE_STANDIN_DIR}")
endif()
