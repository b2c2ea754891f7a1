#include "compat/tool/elf.h"

#include <elf.h>

#include <cstring>
#include <fstream>

namespace cli {
namespace {

[[noreturn]] void refuse_library(const fs::path& library, const std::string& cause) {
  throw std::runtime_error("cannot read the symbols of " + in_quotes(library) + ": " + cause);
}

template <class T>
std::vector<T> read_array(const fs::path& library, std::uint64_t offset, std::uint64_t bytes) {
  const std::uint64_t size = fs::file_size(library);
  if (offset > size || bytes > size - offset) refuse_library(library, "the file is cut short");
  std::vector<T> items(bytes / sizeof(T));
  std::ifstream file(library, std::ios::binary);
  file.seekg(offset).read(reinterpret_cast<char*>(items.data()), items.size() * sizeof(T));
  if (!file) refuse_library(library, std::strerror(errno));
  return items;
}

}  // namespace

Strings exported_symbols(const fs::path& library) {
  const Elf64_Ehdr header = read_array<Elf64_Ehdr>(library, 0, sizeof(Elf64_Ehdr)).front();
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) {
    refuse_library(library, "it is not a 64-bit ELF file");
  }
  const auto sections =
      read_array<Elf64_Shdr>(library, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  for (const Elf64_Shdr& table : sections) {
    if (table.sh_type != SHT_DYNSYM || table.sh_link >= sections.size()) continue;
    const Elf64_Shdr& strings = sections[table.sh_link];
    std::vector<char> text = read_array<char>(library, strings.sh_offset, strings.sh_size);
    text.push_back('\0');
    Strings names;
    for (const Elf64_Sym& symbol : read_array<Elf64_Sym>(library, table.sh_offset, table.sh_size)) {
      if (symbol.st_shndx != SHN_UNDEF && symbol.st_name < text.size()) {
        names.emplace_back(&text[symbol.st_name]);
      }
    }
    return names;
  }
  refuse_library(library, "it has no dynamic symbol table");
}

}  // namespace cli
