#include "runtime/support/spawn.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <system_error>

namespace accrue::detail {

pid_t spawn(std::vector<std::string> argv, const std::vector<Inherited>& descriptors) {
  std::vector<char*> pointers(argv.size() + 1);
  for (std::size_t i = 0; i < argv.size(); ++i) pointers[i] = argv[i].data();

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (const auto [ours, as] : descriptors) {
    if (ours == Inherited::kNullDevice) {
      posix_spawn_file_actions_addopen(&files, as, "/dev/null", O_WRONLY, 0);
    } else {
      posix_spawn_file_actions_adddup2(&files, ours, as);
    }
  }
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  pid_t child = 0;
  const int error =
      posix_spawnp(&child, pointers[0], &files, &attributes, pointers.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    throw std::system_error(error, std::generic_category(), "cannot run '" + argv[0] + "'");
  }
  return child;
}

}  // namespace accrue::detail
