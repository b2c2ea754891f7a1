// The tiny models that models/make.py wrote with transformers, and folders to change them in.
#pragma once

#include <filesystem>
#include <string>

#include "examples/gpt2/model.h"
#include "examples/llama/model.h"
#include "examples/lm/files.h"
#include "examples/lm/pretrained.h"
#include "examples/lm/training.h"
#include "tests/support/device_test.h"
#include "tests/support/scratch.h"

namespace lm {

namespace fs = std::filesystem;

inline const std::vector<Sequence> kText = {
    {1, 2, 3, 4, 5, 6, 7, 8, 9}, {0, 10}, {5, 6, 7, 8}, {2, 3, 4, 5, 6, 7}, {8, 9, 0}};

inline fs::path tiny_folder(const std::string& name) { return fs::path(TINY_MODELS) / name; }

inline MakeModel maker_of(const std::string& name) {
  return name == "gpt2" ? gpt2::make_model : llama::make_model;
}

inline std::shared_ptr<Model> tiny_model(const std::string& name,
                                         accrue::TensorOptions options = {}) {
  return load_pretrained(tiny_folder(name), maker_of(name), options);
}

inline double loss_on_text(const Model& model) {
  return mean_loss(model, make_batch(kText, model.head().device())).item<double>();
}

// A temporary folder that holds a copy of a tiny model, and kText as tokens.txt.
class ModelCopy {
 public:
  explicit ModelCopy(const std::string& name) : name_(name) {
    fs::copy(tiny_folder(name), path_);
    write("tokens.txt", "1 2 3 4 5 6 7 8 9\n0 10\n5 6 7 8\n2 3 4 5 6 7\n8 9 0\n");
  }

  const std::string& name() const { return name_; }
  const fs::path& path() const { return path_; }
  fs::path operator/(const std::string& file) const { return path_ / file; }
  std::string read(const std::string& file) const { return read_file(path_ / file, ""); }
  void write(const std::string& file, const std::string& text) const {
    write_file(path_ / file, text, "");
  }
  // Adds keys to the original config.json. Of a key that appears twice, the later value counts.
  void configure(const std::string& keys) const {
    const std::string text = read_file(tiny_folder(name_) / kModelConfig, "");
    write(kModelConfig, text.substr(0, text.rfind('}')) + ", " + keys + "}");
  }
  std::shared_ptr<Model> load() const { return load_pretrained(path_, maker_of(name_)); }

 private:
  std::string name_;
  accrue::test::Scratch scratch_;
  fs::path path_ = scratch_.path();
};

}  // namespace lm
