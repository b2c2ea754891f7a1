// Fine-tunes a Llama-style model. The trainer and the flags are in examples/lm.
#include "examples/llama/model.h"
#include "examples/lm/program.h"

int main(int argc, char** argv) {
  lm::Program program;
  program.description =
      "Fine-tunes a published Llama-style model, accumulating over micro-batches.";
  program.make_model = llama::make_model;
  program.dtype = "bfloat16";
  program.settings = {.window = 4, .epochs = 3, .schedule = "cosine", .warmup = 0.1};
  program.lora_targets = {"q_proj", "v_proj"};
  return lm::run(argc, argv, program);
}
