#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/host/json.h"

namespace nccl_ucx::cli::report {

struct Options {
  std::vector<std::string> traces;
  std::optional<std::string> page;
  std::optional<std::string> job;
  bool json = false;
  bool strict = false;  // a finding fails the command
};

// Prints the findings and writes the page. Sets the members of the JSON document, if that was asked for.
void run(const Options& options, Json& members);

}  // namespace nccl_ucx::cli::report
