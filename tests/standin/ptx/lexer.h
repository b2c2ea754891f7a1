// Splits PTX text into tokens.
#pragma once

#include <cstdint>
#include <string_view>

namespace standin::ptx {

/// A token is a name, a number, a word that starts with a dot, or one other character. So
/// `ld.global.f32` is three.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : rest_(text) { next(); }

  std::string_view peek() const { return token_; }
  std::string_view next();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  void skip_past(std::string_view token);
  void skip_line();

  bool at_number() const;
  /// The bits of an integer or of a hexadecimal floating-point literal.
  std::uint64_t number();

 private:
  void skip_blanks();

  std::string_view token_;
  std::string_view rest_;
};

}  // namespace standin::ptx
