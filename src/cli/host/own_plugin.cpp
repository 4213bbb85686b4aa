#include "cli/host/own_plugin.h"

#include <filesystem>

namespace nccl_ucx::cli {

std::string ownPlugin() {
  const char* const file = "libnccl-net-ucx.so";
  const auto folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  for (const char* relative : {NCCL_UCX_LIBDIR_FROM_BINDIR, ".."}) {
    const auto path = (folder / relative / file).lexically_normal();
    if (std::filesystem::exists(path)) return path;
  }
  return file;
}

}  // namespace nccl_ucx::cli
