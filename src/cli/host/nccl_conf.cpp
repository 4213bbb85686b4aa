#include "cli/host/nccl_conf.h"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

namespace nccl_ucx::cli {
namespace {

// NCCL asks the user database, not HOME.
std::string userFile(const std::string& fileName) {
  const char* chosen = std::getenv("NCCL_CONF_FILE");
  if (chosen && *chosen) return chosen;
  const passwd* user = getpwuid(getuid());
  return user ? std::string(user->pw_dir) + "/." + fileName : "";
}

}  // namespace

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::map<std::string, std::string> applyNcclConf(const std::string& fileName) {
  std::map<std::string, std::string> sources;
  for (const std::string& path : {userFile(fileName), "/etc/" + fileName}) {
    std::ifstream file(path);
    // Spaces stay: the plugin has to see what it would see under NCCL.
    for (std::string line; std::getline(file, line);) {
      if (line.ends_with('\r')) line.pop_back();
      const size_t equals = line.find('=');
      if (line.starts_with('#') || equals == std::string::npos) continue;
      const std::string name = line.substr(0, equals);
      if (!std::getenv(name.c_str()) && setenv(name.c_str(), line.c_str() + equals + 1, 0) == 0)
        sources[name] = path;
    }
  }
  return sources;
}

}  // namespace nccl_ucx::cli
