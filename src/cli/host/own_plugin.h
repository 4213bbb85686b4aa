#pragma once

#include <string>

namespace nccl_ucx::cli {

// At the build's relative path when installed, beside the command in a build tree, or else on the library
// path.
std::string ownPlugin();

}  // namespace nccl_ucx::cli
