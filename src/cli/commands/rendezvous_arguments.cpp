#include "cli/commands/rendezvous_arguments.h"

#include <fstream>

#include "base/status.h"

namespace nccl_ucx::cli {
namespace {

constexpr int kMostRanks = 1'000'000;
constexpr size_t kLongestSecret = 4096;

}  // namespace

RendezvousArguments::RendezvousArguments(CLI::App& command) {
  auto* rank = addNumber(command, "--rank", rank_, "Without a launcher: this process's number, from 0", 0,
                         kMostRanks - 1);
  auto* size =
      addNumber(command, "--size", size_, "Without a launcher: how many ranks there are", 1, kMostRanks);
  rank->needs(size);
  size->needs(rank);
  command.add_option("--rendezvous", address_, "Where the ranks find rank 0")->type_name("HOST[:PORT]");
  command.add_option("--secret-file", secretFile_, "Work only with processes that have the secret in FILE")
      ->type_name("FILE");
}

void RendezvousArguments::exclude(CLI::Option* option) {
  option->excludes("--rank", "--size", "--rendezvous");
}

std::optional<Launch> RendezvousArguments::findLaunch() const {
  if (size_ == 0) return detectLaunch();
  if (rank_ >= size_) throw UsageError(formatted("--rank %d is not below --size %d", rank_, size_));
  if (size_ == 1) return std::nullopt;
  return launchByHand(rank_, size_);
}

void RendezvousArguments::check(const std::optional<Launch>& launch) const {
  if (size_ == 0 && address_ && !launch)
    throw UsageError(std::string("--rendezvous needs ") + kHowToHaveRanks);
  if (size_ > 1 && !address_ && launch && launch->firstHost.empty())
    throw UsageError("--rank needs --rendezvous with the host of rank 0, since MASTER_ADDR is not set");
}

std::string RendezvousArguments::readSecret() const {
  if (!secretFile_) return "";
  std::ifstream file(*secretFile_);
  std::string text(kLongestSecret + 1, '\0');
  file.read(text.data(), std::ssize(text));
  if (!file && !file.eof()) throw UsageError(systemError("cannot read --secret-file " + *secretFile_).what());
  text.resize(file.gcount());
  const std::string secret(cleaned(text));
  if (secret.empty() || text.size() > kLongestSecret)
    throw UsageError(
        formatted("--secret-file %s must hold 1 to %zu bytes", secretFile_->c_str(), kLongestSecret));
  return secret;
}

}  // namespace nccl_ucx::cli
