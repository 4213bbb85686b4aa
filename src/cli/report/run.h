#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/host/json.h"

namespace nccl_ucx::cli::report {

struct Options {
  std::vector<std::string> traces;
  std::optional<std::string> page;
  bool json = false;
  bool strict = false;  // a finding fails the command
};

// Prints the findings and writes the page. Returns the members of the JSON document, if that was asked for.
Json run(const Options& options);

}  // namespace nccl_ucx::cli::report
