// What is observed: one function for each file.
#pragma once

namespace accrue::test {

void observe_ops();
void observe_mixtures();
void observe_tensors();
void observe_errors();
void observe_accumulation();
void observe_passes();
void observe_functions();
void observe_modules();
void observe_convolutions();
void observe_optimizers();
void observe_graphs();
void observe_data();
void observe_differences();

}  // namespace accrue::test
