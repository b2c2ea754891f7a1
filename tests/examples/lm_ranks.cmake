# Under mpirun, each example takes the steps that it takes alone. CMakeLists.txt gives the paths.
cmake_minimum_required(VERSION 3.22)

file(REMOVE_RECURSE "${FOLDER}")
file(WRITE "${FOLDER}/tokens.txt" "1 2 3 4 5 6 7 8 9\n0 10\n5 6 7 8\n2 3 4 5 6 7\n8 9 0\n")

# Sets `steps` to each step's number, loss and norm to three decimals, and tokens.
function(train model)
  execute_process(COMMAND ${ARGN} --model "${MODELS}/${model}" --tokens "${FOLDER}/tokens.txt"
                          --dtype float32 --window 3 --epochs 2 --lr 0.01 --threads 1
                  RESULT_VARIABLE result OUTPUT_VARIABLE output ERROR_VARIABLE output TIMEOUT 120)
  string(REGEX MATCHALL "step +[0-9]+ +loss[^l]*" steps "${output}")
  list(TRANSFORM steps REPLACE "(\\.[0-9][0-9][0-9])[0-9]*" "\\1")
  list(LENGTH steps count)
  if(NOT result EQUAL 0 OR NOT count EQUAL 4)
    message(SEND_ERROR "${ARGN} gave ${result} and\n${output}")
  endif()
  set(steps "${steps}" PARENT_SCOPE)
endfunction()

foreach(model IN ITEMS gpt2 llama)
  train(${model} "${${model}_PROGRAM}" --device ${ONE_DEVICE})
  set(alone "${steps}")
  train(${model} ${LAUNCH} 2 "${${model}_PROGRAM}" --device ${DEVICES} --output "${FOLDER}/${model}")
  if(NOT steps STREQUAL alone OR NOT EXISTS "${FOLDER}/${model}/model.safetensors")
    message(SEND_ERROR "Two ranks of ${model} gave\n${steps}\nand one process\n${alone}")
  endif()
  train(${model} ${LAUNCH} 2 "${${model}_PROGRAM}" --device ${DEVICES} --memory-limit 1GB)
  if(NOT steps STREQUAL alone)
    message(SEND_ERROR "Under a memory limit, two ranks of ${model} gave\n${steps}\nand not\n${alone}")
  endif()
endforeach()
