#pragma once

#include <string>
#include <vector>

namespace nccl_ucx::cli::report {

// Throws UsageError if the page would replace a trace, and another error if it clearly cannot be written.
void checkPagePath(const std::string& path, const std::vector<std::string>& traces);

// An earlier file of that name stays until the new one is whole.
void writePage(const std::string& path, const std::string& page);

// Whether it is "-", or another name for where standard output goes.
bool isStandardOutput(const std::string& path);

}  // namespace nccl_ucx::cli::report
