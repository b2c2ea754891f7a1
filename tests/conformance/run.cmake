# Runs both observers in the current folder, and compares what they wrote.
execute_process(COMMAND "${LIBTORCH}" libtorch.txt COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND "${ACCRUE}" accrue.txt COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND "${COMPARE}" libtorch.txt accrue.txt
                        "${CMAKE_CURRENT_LIST_DIR}/deliberate.txt" COMMAND_ERROR_IS_FATAL ANY)
