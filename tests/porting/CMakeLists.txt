accrue_add_test(porting_tests SOURCES spellings_test.cpp LIBRARIES accrue::torch)
