// A file is the header's length in 8 bytes, the header, and the tensors' bytes without gaps.
#include "runtime/io/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>

#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

constexpr std::uint64_t kLengthBytes = 8;
/// The limit of the format's own reader.
constexpr std::uint64_t kLongestHeader = 100'000'000;
/// In the order of ScalarType.
constexpr std::array<std::string_view, kScalarTypeCount> kTypeNames = {
    "BOOL", "U8", "I64", "F16", "BF16", "F32", "F64", "I8", "I32"};

std::optional<ScalarType> type_named(std::string_view name) {
  const auto found = std::ranges::find(kTypeNames, name);
  if (found == kTypeNames.end()) return {};
  return static_cast<ScalarType>(found - kTypeNames.begin());
}

/// Empty if the product overflows, or would without its zeros.
std::optional<std::int64_t> bytes_of(const HeaderEntry& entry, ScalarType type) {
  auto bytes = static_cast<std::int64_t>(elementSize(type));
  for (const std::int64_t size : entry.sizes) {
    if (size != 0 && __builtin_mul_overflow(bytes, size, &bytes)) return {};
  }
  return std::ranges::count(entry.sizes, 0) > 0 ? 0 : bytes;
}

constexpr const char* kTorchScriptAdvice =
    "It is a TorchScript archive, as libtorch's torch::save and Python's torch.jit.save write. "
    "Convert it with PyTorch, if it holds a module or tensors:\n"
    "  python -c \"import sys, torch, safetensors.torch as st; "
    "x = torch.jit.load(sys.argv[1], 'cpu').state_dict(); "
    "st.save_file({k: v.contiguous().clone() for k, v in x.items()}, sys.argv[2])\" OLD NEW";
constexpr const char* kPickleAdvice =
    "It looks like what Python's torch.save writes. "
    "Convert it with PyTorch, if it holds a state dict, a tensor or a list of tensors:\n"
    "  python -c \"import sys, torch, safetensors.torch as st; "
    "x = torch.load(open(sys.argv[1], 'rb'), 'cpu', weights_only=True); "
    "x = x.items() if isinstance(x, dict) else enumerate([x] if torch.is_tensor(x) else x); "
    "st.save_file({str(k): v.contiguous().clone() for k, v in x}, sys.argv[2])\" OLD NEW";

/// A zip archive ends with a list of its files, and TorchScript adds this one among the last.
bool is_torchscript(const ByteSource& source) {
  std::string tail(std::min<std::uint64_t>(source.size, 1 << 16), '\0');
  source.read(tail.data(), tail.size(), source.size - tail.size());
  return tail.find("/constants.pkl") != tail.npos;
}

ByteSource open_file(const std::string& op, std::string_view path) {
  const auto file = std::make_shared<const InputFile>(op, path);
  return {file->size(), [file](void* data, std::size_t bytes, std::uint64_t offset) {
            file->read(data, bytes, offset);
          }};
}

/// Says what a file is from its first bytes, if it is often mistaken for a safetensors file.
const char* lookalike(std::string_view start, const ByteSource& source) {
  const bool is_zip = start.starts_with("PK\3\4");
  if (is_zip && is_torchscript(source)) return kTorchScriptAdvice;
  // PyTorch before 1.6 wrote a bare pickle, which starts with a magic number.
  if (is_zip || start.starts_with("\x80\x02\x8A\x0A\x6C\xFC")) return kPickleAdvice;
  if (start.starts_with("version ")) return "It looks like a Git LFS pointer: run git lfs pull.";
  if (start.starts_with("\x1F\x8B")) return "It is gzipped.";
  if (start.starts_with("GGUF")) return "It is a GGUF file. Use the model's safetensors files.";
  const std::size_t text = start.find_first_not_of("\xEF\xBB\xBF \t\r\n");
  if (text != start.npos && start[text] == '{' && start.find('\0') == start.npos) {
    return "It is JSON, such as the index of a sharded model. load_weights reads an index, under a "
           "name that ends in .json.";
  }
  return nullptr;
}

}  // namespace

SafetensorsReader::SafetensorsReader(const char* op, std::string_view path)
    : SafetensorsReader(op, path, open_file(concat({op, ": ", path}), path)) {}

SafetensorsReader::SafetensorsReader(const char* op, std::string_view name, ByteSource source)
    : op_(concat({op, ": ", name})), source_(std::move(source)) {
  const std::string text = read_header();
  data_start_ = kLengthBytes + text.size();
  header_ = parse_header(op_, text);
  check_layout();
}

std::string SafetensorsReader::read_header() const {
  ACCRUE_CHECK(source_.size >= kLengthBytes, op_, ": it is cut off, with only ", source_.size,
               " bytes.");
  std::array<char, kLengthBytes> start{};
  source_.read(start.data(), start.size(), 0);
  const auto length = std::bit_cast<std::uint64_t>(start);
  if (length > kLongestHeader) {
    const char* known = lookalike({start.data(), start.size()}, source_);
    ACCRUE_CHECK(!known, op_, ": it is not a safetensors file. ", known);
    fail({op_, ": it is not a safetensors file: its header would have ", length,
          " bytes, and the limit is ", kLongestHeader, "."});
  }
  ACCRUE_CHECK(length <= source_.size - kLengthBytes, op_, ": it is cut off: it has ", source_.size,
               " bytes, but its header alone needs ", length, ".");
  std::string text(length, '\0');
  source_.read(text.data(), length, kLengthBytes);
  return text;
}

void SafetensorsReader::check_layout() const {
  const auto available = static_cast<std::int64_t>(source_.size - data_start_);
  std::vector<const decltype(Header::tensors)::value_type*> order;
  order.reserve(header_.tensors.size());
  for (const auto& each : header_.tensors) order.push_back(&each);
  std::ranges::sort(
      order, {}, [](const auto* each) { return std::pair(each->second.begin, each->second.end); });

  std::int64_t used = 0;
  for (const auto* each : order) {
    const auto& [name, entry] = *each;
    ACCRUE_CHECK(entry.begin == used && entry.end >= used, op_, ": tensor ", excerpt(name),
                 " has data_offsets [", entry.begin, ", ", entry.end, "], but must run on from ",
                 used, ", where those before it end.");
    const std::optional<ScalarType> type = type_named(entry.dtype);
    ACCRUE_CHECK(!type || bytes_of(entry, *type) == entry.end - used, op_, ": tensor ",
                 excerpt(name), " is ", *type, " ", IntArrayRef(entry.sizes), ", but has ",
                 entry.end - used, " bytes.");
    ACCRUE_CHECK(entry.end <= available, op_, ": it is cut off: tensor ", excerpt(name),
                 " ends at byte ", entry.end, " of the data, but there are only ", available, ".");
    used = entry.end;
  }
  ACCRUE_CHECK(used == available, op_, ": ", available - used,
               " bytes at its end belong to no tensor.");
}

const HeaderEntry& SafetensorsReader::entry(std::string_view name) const {
  const auto found = header_.tensors.find(name);
  ACCRUE_CHECK(found != header_.tensors.end(), op_, ": it has no tensor ", excerpt(name), ".");
  return found->second;
}

ScalarType SafetensorsReader::dtype(std::string_view name) const {
  const std::optional<ScalarType> type = type_named(entry(name).dtype);
  ACCRUE_CHECK(type, op_, ": tensor ", excerpt(name), " has dtype ", excerpt(entry(name).dtype),
               ". accrue reads BOOL, U8, I8, I32, I64, F16, BF16, F32 and F64. ",
               "Use weights of one of those types.");
  return *type;
}

Tensor SafetensorsReader::read(std::string_view name, std::int64_t first, IntArrayRef sizes) const {
  const std::string subject = op_ + ": tensor " + excerpt(name);
  Tensor result = allocate(subject.c_str(), sizes, dtype(name), kCPU);
  const std::span bytes(impl(result).data, result.nbytes());
  if (bytes.empty()) return result;
  source_.read(bytes.data(), bytes.size(),
               data_start_ + entry(name).begin + first * result.element_size());
  ACCRUE_CHECK(result.dtype() != kBool ||
                   std::ranges::all_of(bytes, [](std::byte each) { return each <= std::byte{1}; }),
               subject, " is bool, but holds bytes other than 0 and 1.");
  return result;
}

SafetensorsWriter::SafetensorsWriter(const char* op, std::string_view path)
    : op_(concat({op, ": ", path})), path_(path) {}

void SafetensorsWriter::add(std::string_view name, const Tensor& tensor) {
  ACCRUE_CHECK(tensor.defined(), op_, ": tensor ", excerpt(name), " is undefined.");
  ACCRUE_CHECK(!tensor.is_sparse(), op_, ": tensor ", excerpt(name),
               " is sparse. Call to_dense first.");
  const auto [place, added] = header_.tensors.emplace(
      name, HeaderEntry{std::string(kTypeNames[static_cast<int>(tensor.dtype())]),
                        {tensor.sizes().begin(), tensor.sizes().end()}});
  ACCRUE_CHECK(added, op_, ": two tensors are named ", excerpt(name), ".");
  tensors_.emplace_back(&place->second, tensor);
}

void SafetensorsWriter::add_metadata(std::string_view key, std::string_view value) {
  const bool added = header_.metadata.emplace(key, value).second;
  ACCRUE_CHECK(added, op_, ": two values are named ", excerpt(key), ".");
}

std::string SafetensorsWriter::lay_out() {
  // Widest first, after a padded header, so that all are aligned for readers that map the file.
  std::ranges::stable_sort(tensors_, std::greater(),
                           [](const auto& each) { return each.second.element_size(); });
  std::int64_t used = 0;
  for (const auto& [entry, tensor] : tensors_) {
    entry->begin = used;
    entry->end = used += static_cast<std::int64_t>(tensor.nbytes());
  }
  std::string text = format_header(op_, header_);
  text.append(-text.size() % kLengthBytes, ' ');
  ACCRUE_CHECK(text.size() <= kLongestHeader, op_, ": the names and metadata need ", text.size(),
               " bytes, and the limit is ", kLongestHeader, ".");
  return text;
}

void SafetensorsWriter::write(const std::string& header, Sink sink) const {
  const std::uint64_t length = header.size();
  sink(&length, kLengthBytes);
  sink(header.data(), header.size());
  for (const auto& each : tensors_) {
    const Tensor host = each.second.detach().contiguous().cpu();
    if (host.numel() > 0) sink(impl(host).data, host.nbytes());
  }
}

void SafetensorsWriter::commit() {
  const std::string header = lay_out();
  AtomicFile file(op_, path_);
  write(header, [&](const void* data, std::size_t bytes) { file.write(data, bytes); });
  file.commit();
}

}  // namespace accrue::detail
