// OutputArchive and InputArchive as safetensors bytes. docs/saving.md describes the format.
#include <accrue/grad_mode.h>
#include <accrue/ops.h>

#include <cstring>
#include <istream>
#include <ostream>
#include <unordered_map>

#include "runtime/io/parts.h"
#include "runtime/serialize/entries.h"
#include "runtime/tensor/revision.h"

namespace accrue::detail {
namespace {

constexpr const char* kSave = "save";
constexpr const char* kLoad = "load";
constexpr std::int64_t kArchiveVersion = 1;
constexpr const char* kArchiveVersionKey = "accrue/archive/version";

/// The name of one fact about an entry.
std::string note_key(std::string_view fact, std::string_view name) {
  return concat({"accrue/archive/", fact, "/", name});
}
std::string entry_key(std::size_t position) {
  return note_key("entries", std::to_string(position));
}

class EntryWriter {
 public:
  EntryWriter(std::string_view target, serialize::OutputArchive& archive) : out_(kSave, target) {
    // Python's loaders ask whose conventions the tensors follow.
    out_.add_metadata("format", "pt");
    out_.add_number(kArchiveVersionKey, kArchiveVersion);
    add_all("", *WrittenEntries::of(archive));
  }

  ArchiveWriter& out() { return out_; }

 private:
  void list(const char* kind, const std::string& name) {
    ACCRUE_CHECK(!name.starts_with(kReserved), out_.op(), ": the key ", excerpt(name),
                 " starts with ", kReserved, ", which is reserved.");
    ACCRUE_CHECK(names_.insert(name).second, out_.op(), ": two entries have the dotted name ",
                 excerpt(name), ".");
    out_.add_metadata(entry_key(names_.size() - 1), concat({kind, " ", name}));
  }

  void add_all(const std::string& prefix, const WrittenEntries& entries) {
    for (const auto& [key, value, nested] : entries.list) {
      if (nested) {
        list("archive", prefix + key);
        add_all(prefix + key + '.', *nested);
      } else {
        add_value(prefix + key, value);
      }
    }
  }

  void add_value(const std::string& name, const SavedValue& value) {
    const auto value_key = [&](const char* kind) {
      list(kind, name);
      return note_key("value", name);
    };
    if (value.isTensor()) return add_tensor(name, value.toTensor());
    if (value.isNone()) return list("none", name);
    if (value.isBool()) return out_.add_number(value_key("bool"), value.toBool() ? 1 : 0);
    if (value.isInt()) return out_.add_number(value_key("int"), value.toInt());
    if (value.isDouble()) return out_.add_number(value_key("double"), value.toDouble());
    if (value.isString()) return out_.add_metadata(value_key("string"), value.toStringView());
    if (value.isIntList()) return out_.add(value_key("ints"), tensor(value.toIntVector(), kInt64));
    if (value.isDoubleList()) {
      return out_.add(value_key("doubles"), tensor(value.toDoubleVector(), kFloat64));
    }
    const std::vector<Tensor> tensors = value.toTensorVector();
    out_.add_number(value_key("tensors"), tensors.size());
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      add_tensor(name + '.' + std::to_string(i), tensors[i]);
    }
  }

  void add_tensor(const std::string& name, const Tensor& tensor) {
    if (!tensor.defined()) return list("undefined", name);
    if (tensor.is_sparse()) {
      list(tensor.is_coalesced() ? "coalesced" : "sparse", name);
      out_.add_number(note_key("size", name), tensor.size(0));
      out_.add(note_key("rows", name), tensor._indices());
      out_.add(note_key("value", name), tensor._values());
    } else if (const std::string* first = stored_as(name, tensor)) {
      list("tied", name);
      out_.add_metadata(note_key("value", name), *first);
    } else {
      list("tensor", name);
      out_.add(name, tensor);
    }
    if (!tensor.is_cpu()) out_.add_metadata(note_key("device", name), tensor.device().str());
    if (tensor.requires_grad()) out_.add_number(note_key("requires_grad", name), 1);
  }

  /// The name under which the same elements are stored already. If there is none, this one is
  /// noted.
  const std::string* stored_as(const std::string& name, const Tensor& tensor) {
    const std::byte* address = strided_impl(kSave, tensor).data;
    const Revision revision = Revision::of(tensor);
    for (auto [each, last] = stored_.equal_range(address); each != last; ++each) {
      if (each->second.first == revision) return &each->second.second;
    }
    stored_.emplace(address, std::pair(revision, name));
    return nullptr;
  }

  ArchiveWriter out_;
  std::set<std::string> names_;
  std::unordered_multimap<const std::byte*, std::pair<Revision, std::string>> stored_;
};

class EntryReader {
 public:
  EntryReader(ArchiveReader& in, std::optional<Device> device) : in_(in), device_(device) {}

  serialize::InputArchive read() {
    const NoGradGuard no_grad;
    loaded_->op = in_.op();
    if (in_.has_text(kArchiveVersionKey)) read_listed();
    for (const auto& [name, entry] : in_.header().tensors) {
      if (name.starts_with(kReserved) || in_.was_read(name)) continue;
      add(name, {.value = stored(name).to(device_.value_or(kCPU)), .has_device = !!device_});
    }
    return ArchiveScope{.file = loaded_}.archive();
  }

 private:
  void read_listed() {
    const std::int64_t version = in_.integer(kArchiveVersionKey);
    ACCRUE_CHECK(version == kArchiveVersion, in_.op(), ": it has archive format version ", version,
                 ", but this accrue reads version ", kArchiveVersion, ".",
                 version > kArchiveVersion ? " Use a newer accrue." : "");
    while (in_.has_text(entry_key(position_))) {
      const auto [kind, name] = next_entry();
      const bool is_archive = kind == "archive";
      add(name, {is_archive ? SavedValue() : read_value(kind, name), is_archive, true});
    }
    in_.check_all_read("accrue/archive/", "archive");
  }

  /// Its kind and name.
  std::pair<std::string, std::string> next_entry() {
    const std::string& text = in_.text(entry_key(position_++));
    const std::size_t space = text.find(' ');
    ACCRUE_CHECK(space != text.npos, in_.op(), ": the entry ", excerpt(text), " has no name.");
    return {text.substr(0, space), text.substr(space + 1)};
  }

  void add(const std::string& name, LoadedEntries::Entry entry) {
    entry.position = loaded_->by_name.size();
    ACCRUE_CHECK(loaded_->by_name.emplace(name, std::move(entry)).second, in_.op(),
                 ": two entries are named ", excerpt(name), ".");
  }

  SavedValue read_value(const std::string& kind, const std::string& name) {
    const std::string key = note_key("value", name);
    if (kind == "none") return {};
    if (kind == "bool") return in_.count(key, 1) == 1;
    if (kind == "int") return in_.integer(key);
    if (kind == "double") return in_.real(key);
    if (kind == "string") return in_.text(key);
    if (kind == "ints") return read_numbers<std::int64_t>(key);
    if (kind == "doubles") return read_numbers<double>(key);
    if (kind != "tensors") return read_tensor(kind, name);
    std::vector<Tensor> tensors;
    for (std::int64_t left = in_.count(key); left > 0; --left) {
      const auto [own_kind, own_name] = next_entry();
      tensors.push_back(read_tensor(own_kind, own_name));
    }
    return tensors;
  }

  template <class Number>
  std::vector<Number> read_numbers(const std::string& key) {
    const IntArrayRef sizes = in_.entry(key).sizes;
    const Tensor list = in_.tensor(key, scalar_type_of<Number>(), sizes.empty() ? 0 : sizes[0]);
    return {list.data_ptr<Number>(), list.data_ptr<Number>() + list.numel()};
  }

  Tensor stored(const std::string& name) {
    return in_.tensor(name, in_.dtype(name), in_.entry(name).sizes);
  }

  Tensor read_tensor(const std::string& kind, const std::string& name) {
    if (kind == "undefined") return {};
    const Device device = device_of(name);
    Tensor values;
    if (kind == "tensor") {
      values = dense_[name] = stored(name).to(device);
    } else if (kind == "tied") {
      const auto first = dense_.find(in_.text(note_key("value", name)));
      ACCRUE_CHECK(first != dense_.end(), in_.op(), ": tensor ", excerpt(name), " is tied to ",
                   excerpt(in_.text(note_key("value", name))), ", which does not come before it.");
      values = first->second;
    } else {
      ACCRUE_CHECK(kind == "sparse" || kind == "coalesced", in_.op(), ": the entry ", excerpt(name),
                   " is of the unknown kind ", excerpt(kind), ".");
      values = read_sparse(name, kind == "coalesced").to(device);
    }
    const std::string flag = note_key("requires_grad", name);
    const bool requires_grad = in_.has_text(flag) && in_.count(flag, 1) == 1;
    return in_context(name, [&] { return values.detach().requires_grad_(requires_grad); });
  }

  Tensor read_sparse(const std::string& name, bool coalesced) {
    const Tensor rows = stored(note_key("rows", name));
    const Tensor values = stored(note_key("value", name));
    std::vector<std::int64_t> sizes = values.sizes().vec();
    sizes.resize(std::max<std::size_t>(sizes.size(), 1));
    sizes[0] = in_.count(note_key("size", name));
    return in_context(name, [&] {
      const Tensor sparse = sparse_coo_tensor(rows, values, sizes);
      return coalesced ? sparse.coalesce() : sparse;
    });
  }

  Device device_of(const std::string& name) {
    const std::string key = note_key("device", name);
    const std::string text = in_.has_text(key) ? in_.text(key) : "cpu";
    if (device_) return *device_;
    const Device saved = in_context(name, [&] { return Device(text); });
    ACCRUE_CHECK(std::max(saved.index(), 0) < device_count(saved.type()), in_.op(), ": tensor ",
                 excerpt(name), " was saved from ", saved,
                 ", which this machine lacks. Pass load a device, such as kCPU.");
    return saved;
  }

  /// Names the file and the entry in an error about what they hold.
  template <class Make>
  std::invoke_result_t<Make> in_context(const std::string& name, const Make& make) const {
    try {
      return make();
    } catch (const OutOfMemoryError&) {
      throw;
    } catch (const Error& error) {
      fail({in_.op(), ": tensor ", excerpt(name), ": ", error.what()});
    }
  }

  ArchiveReader& in_;
  std::optional<Device> device_;
  std::shared_ptr<LoadedEntries> loaded_ = std::make_shared<LoadedEntries>();
  std::map<std::string, Tensor> dense_;
  std::size_t position_ = 0;
};

}  // namespace
}  // namespace accrue::detail

namespace accrue::serialize {

using detail::kLoad;
using detail::kSave;

void OutputArchive::save_to(std::string_view path) {
  detail::EntryWriter(path, *this).out().commit();
}

void OutputArchive::save_to(std::ostream& stream) {
  detail::EntryWriter("the stream", *this).out().write([&](const void* data, std::size_t bytes) {
    stream.write(static_cast<const char*>(data), static_cast<std::streamsize>(bytes));
  });
  ACCRUE_CHECK(stream.flush(), kSave, ": the stream failed, and may hold part of the archive.");
}

void OutputArchive::save_to(const std::function<std::size_t(const void*, std::size_t)>& writer) {
  ACCRUE_CHECK(writer, kSave, ": the writer is null.");
  detail::EntryWriter("the writer", *this).out().write([&](const void* data, std::size_t bytes) {
    const std::size_t taken = writer(data, bytes);
    ACCRUE_CHECK(taken == bytes, kSave, ": the writer took ", taken, " of ", bytes, " bytes.");
  });
}

void InputArchive::load_from(std::string_view path, std::optional<Device> device) {
  detail::ArchiveReader in(kLoad, path);
  *this = detail::EntryReader(in, device).read();
}

void InputArchive::load_from(std::istream& stream, std::optional<Device> device) {
  const std::streamoff size = stream.seekg(0, std::ios::end).tellg();
  ACCRUE_CHECK(size >= 0, kLoad, ": the stream has failed, is not open, or cannot seek.");
  const auto read = [&](void* data, std::size_t bytes, std::uint64_t offset) {
    stream.seekg(static_cast<std::streamoff>(offset));
    ACCRUE_CHECK(stream.read(static_cast<char*>(data), static_cast<std::streamsize>(bytes)), kLoad,
                 ": the stream failed when asked for ", bytes, " bytes from byte ", offset, ".");
  };
  detail::ArchiveReader in(kLoad, "the stream", {static_cast<std::uint64_t>(size), read});
  *this = detail::EntryReader(in, device).read();
}

void InputArchive::load_from(const char* data, std::size_t size, std::optional<Device> device) {
  ACCRUE_CHECK(data || size == 0, kLoad, ": the data is null.");
  const auto read = [&](void* target, std::size_t bytes, std::uint64_t offset) {
    std::memcpy(target, data + offset, bytes);
  };
  detail::ArchiveReader in(kLoad, "the data", {size, read});
  *this = detail::EntryReader(in, device).read();
}

void InputArchive::load_from(
    const std::function<std::size_t(std::uint64_t, void*, std::size_t)>& reader,
    const std::function<std::size_t()>& size, std::optional<Device> device) {
  ACCRUE_CHECK(reader && size, kLoad, ": the reader or its size function is null.");
  const auto read = [&](void* data, std::size_t bytes, std::uint64_t offset) {
    const std::size_t given = reader(offset, data, bytes);
    ACCRUE_CHECK(given == bytes, kLoad, ": the reader gave ", given, " of ", bytes,
                 " bytes from byte ", offset, ".");
  };
  detail::ArchiveReader in(kLoad, "the reader", {size(), read});
  *this = detail::EntryReader(in, device).read();
}

}  // namespace accrue::serialize
