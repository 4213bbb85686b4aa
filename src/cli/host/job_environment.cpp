#include "cli/host/job_environment.h"

#include <filesystem>

#include "base/text.h"
#include "cli/host/console.h"
#include "cli/host/nccl_conf.h"
#include "cli/host/own_plugin.h"

namespace nccl_ucx::cli {
namespace {

// The loader searches these last. In LD_LIBRARY_PATH they would hide a wheel's own NCCL and CUDA.
bool isSystemFolder(const std::filesystem::path& folder) {
  const auto base = folder.filename().string().ends_with("-linux-gnu") ? folder.parent_path() : folder;
  return base == "/usr/lib" || base == "/usr/lib64";
}

std::string libraryPathWith(const std::string& folder) {
  if (folder.find_first_of(":;") != std::string::npos)
    throw std::runtime_error("LD_LIBRARY_PATH cannot hold " + folder +
                             "; install under a path with no : or ;");
  const std::string path = variable("LD_LIBRARY_PATH");
  if (path.empty()) return folder;
  return (path + ":").starts_with(folder + ":") ? path : folder + ":" + path;
}

}  // namespace

Variables jobEnvironment() {
  const std::filesystem::path plugin = ownPlugin();
  if (!plugin.has_parent_path())
    throw std::runtime_error("cannot find " + plugin.string() + " where it was installed with this command");
  Variables variables;
  if (!isSystemFolder(plugin.parent_path()))
    variables.emplace_back("LD_LIBRARY_PATH", libraryPathWith(plugin.parent_path()));

  for (const std::string_view setting : split(NCCL_UCX_JOB_VARIABLES, ' ')) {
    const size_t equals = setting.find('=');
    const auto& [name, value] = variables.emplace_back(setting.substr(0, equals), setting.substr(equals + 1));
    const std::string preset = variable(name.c_str());
    if (!cleaned(preset).empty() && !equalIgnoringCase(cleaned(preset), value))
      console::warn(formatted("overriding %s=%s with %s", name.c_str(), preset.c_str(), value.c_str()));
  }
  return variables;
}

}  // namespace nccl_ucx::cli
