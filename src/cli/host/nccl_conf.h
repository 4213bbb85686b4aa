#pragma once

#include <map>
#include <string>

namespace nccl_ucx::cli {

// NCCL copies its configuration files into the environment before it loads a plugin, and so does this. A
// variable that is already set wins. Returns the file that each of the others came from.
// `fileName` is nccl.conf, or for RCCL rccl.conf.
std::map<std::string, std::string> applyNcclConf(const std::string& fileName);

// Empty if it is not set.
std::string variable(const char* name);

}  // namespace nccl_ucx::cli
