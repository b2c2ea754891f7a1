#include "compat/tool/layer.h"

#include <utility>

namespace cli {

Layer::Layer(Strings python, const Installation& torch, fs::path files, bool races)
    : python_(std::move(python)), root_(torch.root), files_(std::move(files)), races_(races) {
  Strings prepare = concat({script("make_virtualenv.py"), {work_ / "", root_}});
  if (races_) prepare.push_back(files_);
  run_checked(prepare, "cannot make a virtualenv with the PyTorch of " + in_quotes(python_[0]));
  if (const std::string other = other_torch(); !other.empty()) {
    throw std::runtime_error(other + ". Check PYTHONPATH");
  }
}

Strings Layer::script(const char* name) const {
  return concat({python_, {"-B", files_ / "layer" / name}});
}

void Layer::copy_project(const fs::path& cache) {
  start_ = work_ / "project";
  run_checked(concat({script("copy_project.py"), {start_, cache}}),
              "cannot copy " + in_quotes(fs::current_path()));
}

Finished Layer::run(const std::string& command, const std::string& compiler,
                    double timeout_seconds) const {
  const char* enter = R"(. "$1" && cd "$2" && shift 2 && exec env "$@")";
  Strings words{"/bin/sh", "-c", enter, "sh", work_ / "activate", start_};
  if (!compiler.empty()) words.push_back("CXX=" + compiler);
  if (races_) append(words, {"python", "-m", "accrue_torch", "--json", work_ / "races.json"});
  return cli::run(concat({words, {"sh", "-c", command}}), timeout_seconds);
}

bool Layer::was_checked() const {
  return contains(read_file(work_ / "races.json"), R"("result": "clean")");
}

std::string Layer::other_torch() const {
  if (const fs::path strays = work_ / "guard/strays"; fs::exists(strays)) {
    const std::string lines = read_file(strays);
    return lines.substr(0, lines.find('\n'));
  }
  try {
    const fs::path found = locate(work_ / "venv/bin/python").root;
    return found == root_ ? "" : "Python finds the PyTorch in " + in_quotes(found) + " first";
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

}  // namespace cli
