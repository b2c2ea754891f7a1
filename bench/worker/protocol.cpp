// On the wire, a message is the count of its fields, then each one's length and bytes.
#include "bench/worker/protocol.h"

#include <sys/socket.h>

#include <cerrno>
#include <sstream>

namespace worker {
namespace {

template <class Byte, class Transfer>
bool transfer_all(Byte* bytes, std::size_t count, const Transfer& transfer) {
  while (count > 0) {
    const ssize_t done = transfer(bytes, count);
    if (done < 0 && errno == EINTR) continue;
    if (done <= 0) return false;
    bytes += done;
    count -= done;
  }
  return true;
}

}  // namespace

bool send(int channel, const Message& message) {
  std::string wire;
  const auto put = [&](std::size_t n) { wire.append(reinterpret_cast<const char*>(&n), sizeof n); };
  put(message.size());
  for (const std::string& field : message) {
    put(field.size());
    wire += field;
  }
  return transfer_all(wire.data(), wire.size(), [&](const char* bytes, std::size_t count) {
    return ::send(channel, bytes, count, MSG_NOSIGNAL);
  });
}

std::optional<Message> receive(int channel) {
  const auto get = [&](void* to, std::size_t size) {
    return transfer_all(static_cast<char*>(to), size, [&](char* bytes, std::size_t count) {
      return recv(channel, bytes, count, 0);
    });
  };
  std::size_t size = 0;
  if (!get(&size, sizeof size)) return std::nullopt;
  Message message(size);
  for (std::string& field : message) {
    if (!get(&size, sizeof size)) return std::nullopt;
    field.resize(size);
    if (!get(field.data(), size)) return std::nullopt;
  }
  return message;
}

const std::string& Arguments::text(const std::string& key) const {
  const auto found = values.find(key);
  if (found == values.end()) throw std::invalid_argument("the job has no argument '" + key + "'");
  return found->second;
}

std::vector<std::int64_t> Arguments::numbers(const std::string& key) const {
  std::istringstream words(text(key));
  std::vector<std::int64_t> result;
  for (std::int64_t value = 0; words >> value;) result.push_back(value);
  return result;
}

Message Arguments::after(const std::string& verb) const {
  Message request{verb};
  for (const auto& [key, value] : values) request.insert(request.end(), {key, value});
  return request;
}

Arguments Arguments::with(const std::map<std::string, std::string>& more) const {
  Arguments result{more};
  result.values.insert(values.begin(), values.end());
  return result;
}

std::string to_text(const std::vector<std::int64_t>& numbers) {
  std::string text;
  for (const std::int64_t number : numbers) text += std::to_string(number) + ' ';
  return text;
}

std::string to_text(double number) {
  std::ostringstream text;
  text.precision(17);
  text << number;
  return text.str();
}

}  // namespace worker
