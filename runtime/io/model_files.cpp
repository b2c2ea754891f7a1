#include "runtime/io/model_files.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "runtime/core/check.h"
#include "runtime/support/text.h"

namespace accrue::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kLongestIndex = 100'000'000;
constexpr const char* kDownloadAgain = " If it is damaged or incomplete, download it again.";

/// Whether nothing is there, or only a link to nothing. Other faults are left to opening the file.
bool is_absent(const fs::path& path) {
  std::error_code ignored;
  return fs::status(path, ignored).type() == fs::file_type::not_found;
}

std::set<std::string> names_in(const std::string& op, const fs::path& folder) {
  try {
    std::set<std::string> names;
    for (const auto& entry : fs::directory_iterator(folder)) {
      std::string name = entry.path().filename();
      // Copies made on macOS have a hidden "._NAME" beside each file.
      if (!name.starts_with('.')) names.insert(std::move(name));
    }
    return names;
  } catch (const fs::filesystem_error& error) {
    fail({op, ": cannot list the folder: ", error.code().message(), "."});
  }
}

[[noreturn]] void fail_without_weights(const std::string& op, const std::set<std::string>& names) {
  const auto pickled = std::ranges::find_if(names, [](const std::string& name) {
    return (name.ends_with(".bin") && name.find("model") != name.npos) || name.ends_with(".pt") ||
           name.ends_with(".pth");
  });
  ACCRUE_CHECK(
      pickled == names.end(), op, ": the folder has its weights only in ", excerpt(*pickled),
      ", a Python pickle, which accrue does not read. Download the model's safetensors "
      "files, or convert it in Python with save_pretrained or safetensors.torch.save_file.");
  fail({op, ": the folder has no *.safetensors or *.safetensors.index.json file. ",
        names.contains("snapshots") ? "Pass one of the folders in its snapshots folder."
                                    : "Pass the folder that holds the model's weights."});
}

/// The name of the file or index that a folder's model starts from.
std::string find_weights(const std::string& op, const fs::path& folder) {
  const std::set<std::string> names = names_in(op, folder);
  // The order in which transformers looks for them.
  for (const char* usual : {"model.safetensors", "model.safetensors.index.json"}) {
    if (names.contains(usual)) return usual;
  }
  for (const char* ending : {".safetensors.index.json", ".safetensors"}) {
    std::vector<std::string> found;
    for (const std::string& name : names) {
      if (!name.ends_with(ending)) continue;
      ACCRUE_CHECK(name.find("-of-0") == name.npos, op, ": the folder has the shard ",
                   excerpt(name), ", but no index. Download the model's *.safetensors.index.json.");
      found.push_back(name);
    }
    ACCRUE_CHECK(found.size() < 2, op, ": the folder has both ", excerpt(found[0]), " and ",
                 excerpt(found[1]), ". Pass the path of the one to load.");
    if (!found.empty()) return found.front();
  }
  fail_without_weights(op, names);
}

nlohmann::json read_index(const std::string& op, const fs::path& path) {
  const InputFile file(op, path.native());
  ACCRUE_CHECK(file.size() <= kLongestIndex, op, ": it has ", file.size(),
               " bytes, and the limit for an index is ", kLongestIndex, ".");
  std::string text(file.size(), '\0');
  file.read(text.data(), text.size(), 0);
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    constexpr std::size_t kLongestCause = 300;
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find(' ') + 1);  // The JSON library's number for the error.
    fail({op, ": it is not JSON in UTF-8: ", valid_utf8(cause.substr(0, kLongestCause)),
          ". Correct it, or download it again."});
  }
}

/// Only the name is judged, since a Hugging Face cache links each shard to a file elsewhere.
bool stays_inside(const fs::path& name) {
  return !name.empty() && name.is_relative() && std::ranges::count(name, fs::path("..")) == 0;
}

}  // namespace

ModelFiles::ModelFiles(const char* op, std::string_view path) : op_(concat({op, ": ", path})) {
  fs::path start = checked_path(op_, path);
  if (std::error_code ignored; fs::is_directory(start, ignored)) {
    start /= find_weights(op_, start);
    op_ = concat({op, ": ", start.native()});
  }
  ACCRUE_CHECK(!is_absent(start), op_,
               ": there is no such file or folder, or it links to a missing file. Check the path, "
               "or download the model.");
  if (start.extension() == ".json") {
    open_shards(op, start);
  } else {
    const SafetensorsReader& file = open(op, start);
    for (const auto& each : file.header().tensors) tensors_.emplace(each.first, &file);
  }
}

const SafetensorsReader& ModelFiles::open(const char* op, const fs::path& path) {
  try {
    return files_.try_emplace(path.native(), op, path.native()).first->second;
  } catch (const Error& error) {
    fail({error.what(), kDownloadAgain});
  }
}

void ModelFiles::open_shards(const char* op, const fs::path& index) {
  const nlohmann::json whole = read_index(op_, index);
  const auto shards = whole.find("weight_map");
  ACCRUE_CHECK(shards != whole.end() && shards->is_object(), op_,
               ": it has no object \"weight_map\", so it is not the index of a sharded model. Pass "
               "a *.safetensors or *.safetensors.index.json file, or the folder that holds one.");
  for (const auto& [name, value] : shards->get_ref<const nlohmann::json::object_t&>()) {
    ACCRUE_CHECK(value.is_string(), op_, ": the shard of tensor ", excerpt(name), " is a JSON ",
                 value.type_name(), ", but must be a file name.", kDownloadAgain);
    const auto& shard = value.get_ref<const std::string&>();
    ACCRUE_CHECK(stays_inside(shard), op_, ": the shard of tensor ", excerpt(name), " is ",
                 excerpt(shard), ", which is not a file within the index's folder. Put the shard, ",
                 "or a link to it, in that folder, and name that in the index.");
    const fs::path path = index.parent_path() / shard;
    ACCRUE_CHECK(files_.contains(path.native()) || !is_absent(path), op_, ": its shard ",
                 excerpt(shard), " is missing. Download that file into the index's folder.");
    const SafetensorsReader& file = open(op, path);
    ACCRUE_CHECK(file.header().tensors.contains(name), op_, ": it puts tensor ", excerpt(name),
                 " in ", excerpt(shard), ", which has no such tensor. Download the index and the ",
                 "shards from the same revision of the model.");
    tensors_.emplace(name, &file);
  }
}

}  // namespace accrue::detail
