#pragma once

#include <map>

#include "cli/commands/command.h"
#include "cli/control/options.h"

namespace nccl_ucx::cli {

// The command line of a subcommand that loads a plugin. The constructor adds the options that all of them
// take.
class PluginArguments {
 public:
  PluginArguments(CLI::App& command, PluginOptions& options, int defaultTimeout = 60);

  void addDevice(const char* help);
  void addMemory(const char* help);
  void addComparison();

  // Completes the options after parsing, and sets this process up as NCCL would before it loads a plugin.
  // Returns the variables that NCCL's configuration files set, and the file of each.
  std::map<std::string, std::string> apply();

 private:
  Candidate rival() const;

  CLI::App& command_;
  PluginOptions& options_;
  std::string plugin_;
  std::string library_;
  int table_ = 0;
  int timeout_;
  std::vector<std::string> against_;
  std::string againstDevice_;
};

}  // namespace nccl_ucx::cli
