#include "compat/tool/request.h"

#include <algorithm>

namespace cli {
namespace {

std::optional<Request> parse_release(std::string word, Source source) {
  for (const auto& [prefix, named] : {std::pair{std::string_view("conda:"), Source::kConda},
                                      std::pair{std::string_view("pip:"), Source::kPip}}) {
    if (!word.starts_with(prefix)) continue;
    word.erase(0, prefix.size());
    source = named;
    break;
  }
  const std::optional<Version> version = parse_version(word);
  if (word != "latest" && (!version || contains(word, "/"))) return std::nullopt;
  if (version) word.erase(0, word.find_first_of("0123456789"));
  return Request{source, word, version};
}

void parse_into(std::vector<Request>& requests, const std::string& text, Source source) {
  const Strings words = split(text, ", \t\n");
  if (words.empty()) return;
  std::error_code unreadable;
  if (const std::optional<Request> release = parse_release(text, source);
      release && words.front() == text) {
    requests.push_back(*release);
  } else if (fs::exists(text, unreadable) ||
             (contains(text, "/") && !contains(text, ",") && !parse_release(words[0], source) &&
              !fs::exists(words[0], unreadable))) {
    requests.push_back({Source::kLocal, text});
  } else if (words.front() != text) {
    for (const std::string& part : contains(text, ",") ? split(text, ",") : words) {
      parse_into(requests, part, source);
    }
  } else {
    throw std::runtime_error("matrix: " + in_quotes(text) +
                             " is neither a version, such as 2.9, 2.9.1, pip:2.9.1 or latest, nor "
                             "a folder that exists");
  }
}

}  // namespace

const char* name_of(Source source) {
  return source == Source::kConda ? "conda-forge" : source == Source::kPip ? "pip" : "local";
}

bool Request::is_exact() const { return !find_first(text, "^([0-9]+\\.[0-9]+\\.[0-9])").empty(); }

std::string Request::choose(const Strings& releases, const std::string& where) const {
  if (is_exact() && is_one_of(text, releases)) return text;

  Strings sorted = releases;
  std::erase_if(sorted, [](const std::string& release) { return !parse_version(release); });
  std::stable_sort(sorted.begin(), sorted.end(), [](const std::string& a, const std::string& b) {
    return *parse_version(a) < *parse_version(b);
  });
  sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
  const auto newest = std::find_if(sorted.rbegin(), sorted.rend(), [&](const std::string& release) {
    const Version offered = *parse_version(release);
    return !version || (offered.major == version->major && offered.minor == version->minor &&
                        (!is_exact() || offered.patch == version->patch));
  });
  if (newest != sorted.rend()) return *newest;
  throw std::runtime_error(where + " has no PyTorch " + text + "; it has " +
                           (sorted.empty() ? "none for this machine" : join(sorted, ", ")));
}

std::vector<Request> parse_requests(const Strings& arguments, Source default_source) {
  std::vector<Request> requests;
  for (const std::string& argument : arguments) parse_into(requests, argument, default_source);
  return requests;
}

}  // namespace cli
