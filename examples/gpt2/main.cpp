// Fine-tunes GPT-2. The trainer and the flags are in examples/lm.
#include "examples/gpt2/model.h"
#include "examples/lm/program.h"

int main(int argc, char** argv) {
  lm::Program program;
  program.description = "Fine-tunes a published GPT-2 model, accumulating over micro-batches.";
  program.make_model = gpt2::make_model;
  program.dtype = "float32";
  program.lora_targets = {"c_attn"};
  return lm::run(argc, argv, program);
}
