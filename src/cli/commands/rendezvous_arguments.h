#pragma once

#include "cli/commands/command.h"

namespace nccl_ucx::cli {

// The command line of a subcommand that spans hosts. The constructor adds the options.
class RendezvousArguments {
 public:
  explicit RendezvousArguments(CLI::App& command);

  // For an option with which the subcommand has no ranks.
  void exclude(CLI::Option* option);

  // From --rank and --size, or else from the launcher. Empty with fewer than two ranks.
  std::optional<Launch> findLaunch() const;
  // Throws UsageError if the options do not suit the launch.
  void check(const std::optional<Launch>& launch) const;

  const std::optional<std::string>& address() const { return address_; }
  // Empty without --secret-file.
  std::string readSecret() const;

 private:
  int rank_ = 0;
  int size_ = 0;
  std::optional<std::string> address_;
  std::optional<std::string> secretFile_;
};

}  // namespace nccl_ucx::cli
