// Parsing PyTorch versions, and looking up how each release's InputBuffer::add behaves. Needs
// C++17.
//
// Where you can, use `add_arity` from add.h, which inspects the declaration itself: development
// builds with the same version number can have different forms.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

/// Whether the first version is the second or a later one. It works in #if.
#define ACCRUE_DETAIL_AT_LEAST(major, minor, patch, wanted_major, wanted_minor, wanted_patch) \
  ((major) != (wanted_major)   ? (major) > (wanted_major)                                     \
   : (minor) != (wanted_minor) ? (minor) > (wanted_minor)                                     \
                               : (patch) >= (wanted_patch))

namespace accrue::compat {

/// A PyTorch version.
struct Version {
  int major = 0;
  int minor = 0;
  int patch = 0;

  friend constexpr bool operator>=(Version a, Version b) {
    return ACCRUE_DETAIL_AT_LEAST(a.major, a.minor, a.patch, b.major, b.minor, b.patch);
  }
  friend constexpr bool operator<=(Version a, Version b) { return b >= a; }
  friend constexpr bool operator<(Version a, Version b) { return !(a >= b); }
  friend constexpr bool operator>(Version a, Version b) { return b < a; }
  friend constexpr bool operator==(Version a, Version b) { return a >= b && b >= a; }
  friend constexpr bool operator!=(Version a, Version b) { return !(a == b); }
};

namespace detail {

/// What holds from one release until the next entry's.
struct ReleaseTraits {
  Version since;
  int add_arity;  ///< Counts `pos`.
  /// Whether `add` only records an event for the first gradient, and leaves the wait to its caller.
  bool defers_first_wait;
  bool has_intrusive_nodes;
};

/// No release has the form with 3 arguments. Before 2.1, `add` is not exported.
inline constexpr ReleaseTraits kReleases[] = {
    {{1, 13, 0}, 4, false, false},
    {{2, 8, 0}, 4, true, false},
    {{2, 10, 0}, 5, true, false},
    {{2, 13, 0}, 5, true, true},
};

constexpr ReleaseTraits traits_of(Version version) {
  ReleaseTraits found = kReleases[0];
  for (const ReleaseTraits& each : kReleases) {
    if (version >= each.since) found = each;
  }
  return found;
}

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

constexpr bool skip(std::string_view& text, std::string_view prefix) {
  if (text.substr(0, prefix.size()) != prefix) return false;
  text.remove_prefix(prefix.size());
  return true;
}

constexpr bool read_number(std::string_view& text, int& number) {
  std::size_t digits = 0;
  for (number = 0; digits < text.size() && is_digit(text[digits]); ++digits) {
    if (digits == 8) return false;
    number = 10 * number + (text[digits] - '0');
  }
  text.remove_prefix(digits);
  return digits > 0;
}

/// Such as "a0", ".dev20251101" and "+cu128", in that order.
constexpr bool is_suffix(std::string_view text) {
  constexpr std::string_view kMarks[] = {"a", "b", "rc", "-rc", ".post", ".dev"};
  for (const std::string_view mark : kMarks) {
    int number = 0;
    if (skip(text, mark) && !read_number(text, number)) return false;
  }
  if (!skip(text, "+")) return text.empty();
  constexpr std::string_view kLocal =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
  return !text.empty() && text.find_first_not_of(kLocal) == std::string_view::npos;
}

}  // namespace detail

/// Parses versions such as "2.9", "v2.9.1", "2.9.1+cu128", "2.10.0a0+gitabc" and
/// "2.10.0.dev20251101". A missing patch number is 0, and a development build counts as the release
/// that it leads to. Returns `std::nullopt` if the text is not a version.
constexpr std::optional<Version> parse_version(std::string_view text) {
  Version version;
  detail::skip(text, "v");
  if (!detail::read_number(text, version.major) || !detail::skip(text, ".") ||
      !detail::read_number(text, version.minor)) {
    return std::nullopt;
  }
  if (text.size() > 1 && detail::is_digit(text[1]) && detail::skip(text, ".") &&
      !detail::read_number(text, version.patch)) {
    return std::nullopt;
  }
  return detail::is_suffix(text) ? std::optional<Version>(version) : std::nullopt;
}

/// The number of arguments that InputBuffer::add takes in that release, counting `pos`.
constexpr int add_arity_of(Version version) { return detail::traits_of(version).add_arity; }
/// Whether that release's `add` returns without making the consumer's stream wait for the first
/// gradient, so that the caller must. True from 2.8 on.
constexpr bool defers_first_wait(Version version) {
  return detail::traits_of(version).defers_first_wait;
}

}  // namespace accrue::compat
