#include "tests/standin/ptx/module.h"

#include <cstring>

#include "tests/standin/stop.h"

namespace standin::ptx {
namespace {

// The layout is undocumented. These are the fields that CUDA 12 and 13 have in common.
struct Wrapper {
  std::uint32_t magic;
  std::uint32_t version;
  const char* binary;
};

struct BinaryHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_bytes;
  std::uint64_t entry_bytes;
};

struct EntryHeader {
  std::uint16_t kind;
  std::uint16_t version;
  std::uint32_t header_bytes;
  std::uint64_t payload_bytes;
  std::uint32_t compressed_bytes;
  std::uint32_t unused[2];
  std::uint32_t target;
};

constexpr std::uint32_t kBinaryMagic = 0xba55ed50;
constexpr std::uint16_t kPtxKind = 1;

template <class Header>
Header read_header(const void* from) {
  Header header;
  std::memcpy(&header, from, sizeof header);
  return header;
}

std::string_view declared_name(Lexer lexer) {
  while (lexer.peek().starts_with('.') || lexer.at_number()) lexer.next();
  if (lexer.peek() == "(") lexer.skip_past(")");  // A function's result.
  return lexer.peek();
}

}  // namespace

Module::Module(const void* wrapper) {
  const char* at = read_header<Wrapper>(wrapper).binary;
  const auto binary = read_header<BinaryHeader>(at);
  if (binary.magic != kBinaryMagic) stop("unknown layout of fat binary");
  at += binary.header_bytes;
  for (const char* const end = at + binary.entry_bytes; at < end;) {
    const auto entry = read_header<EntryHeader>(at);
    at += entry.header_bytes;
    if (entry.kind == kPtxKind && entry.compressed_bytes == 0) {
      text_ = {at, entry.payload_bytes};
      target_ = static_cast<int>(entry.target);
      return;
    }
    at += entry.payload_bytes;
  }
  stop("a fat binary holds no plain PTX: build for a virtual architecture, with --no-compress");
}

// nvcc indents all that is inside a function, so the bodies need not be read.
void Module::index() {
  for (auto at = text_.find("\n."); at != text_.npos; at = text_.find("\n.", at + 1)) {
    Lexer lexer(text_.substr(at));
    for (const char* linkage : {".visible", ".weak", ".extern"}) lexer.accept(linkage);
    for (const char* kind : {".entry", ".func", ".global", ".const", ".shared"}) {
      // A definition comes after its prototype, and replaces it.
      if (lexer.peek() == kind) declarations_.insert_or_assign(declared_name(lexer), lexer);
    }
  }
}

std::optional<Lexer> Module::find(std::string_view name) {
  if (declarations_.empty()) index();
  const auto found = declarations_.find(name);
  if (found == declarations_.end()) return std::nullopt;
  return found->second;
}

}  // namespace standin::ptx
