#include "tests/standin/ptx/lexer.h"

#include <algorithm>
#include <charconv>

#include "tests/standin/stop.h"

namespace standin::ptx {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_word(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' ||
         c == '%';
}

void drop_line(std::string_view& text) {
  text.remove_prefix(std::min(text.find('\n'), text.size()));
}

}  // namespace

void Lexer::skip_blanks() {
  while (!rest_.empty()) {
    if (rest_.front() <= ' ') {
      rest_.remove_prefix(1);
    } else if (rest_.starts_with("//")) {
      drop_line(rest_);
    } else {
      return;
    }
  }
}

std::string_view Lexer::next() {
  const std::string_view taken = token_;
  skip_blanks();
  if (rest_.empty() && taken.empty()) stop("the PTX ends too early");
  std::size_t length = rest_.empty() ? 0 : 1;
  if (length != 0 && (is_word(rest_.front()) || rest_.front() == '.')) {
    while (length < rest_.size()) {
      if (is_word(rest_[length])) {
        ++length;
      } else if (rest_.substr(length).starts_with("::")) {
        length += 2;
      } else {
        break;
      }
    }
  }
  token_ = rest_.substr(0, length);
  rest_.remove_prefix(length);
  return taken;
}

bool Lexer::accept(std::string_view token) {
  if (token_ != token) return false;
  next();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) stop("unknown PTX syntax: expected `", token, "` and found `", token_, "`");
}

void Lexer::skip_past(std::string_view token) {
  while (!accept(token)) next();
}

void Lexer::skip_line() {
  drop_line(rest_);
  next();
}

bool Lexer::at_number() const { return token_ == "-" || (!token_.empty() && is_digit(token_[0])); }

std::uint64_t Lexer::number() {
  if (accept("-")) return -number();
  const std::string_view token = next();
  std::string_view digits = token;
  if (digits.ends_with('U')) digits.remove_suffix(1);
  const bool is_hex = digits.size() > 2 && digits[0] == '0' && !is_digit(digits[1]);
  if (is_hex) digits.remove_prefix(2);
  std::uint64_t value = 0;
  const char* const end = digits.data() + digits.size();
  const auto parsed = std::from_chars(digits.data(), end, value, is_hex ? 16 : 10);
  if (parsed.ec != std::errc() || parsed.ptr != end) stop("unknown PTX number `", token, "`");
  return value;
}

}  // namespace standin::ptx
