#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/settings.h"

// UCX's settings as users write them. A key is a variable's name without "UCX_" or "NCCL_UCX_".
namespace nccl_ucx::ucx {

struct UserVariable {
  std::string name;
  std::string key;
  std::string value;
  bool forPlugin = false;  // NCCL_UCX_KEY, which no other user of UCX reads

  std::string text() const { return name + "=" + value; }
};

// Every UCX_KEY, then every NCCL_UCX_KEY, so that the later wins.
std::vector<UserVariable> userVariables(const Environment& environment);
std::optional<UserVariable> userVariable(const Environment& environment, std::string_view key);

// Whether a key sets the same field as a general one, in some transport: RC_MLX5_SL does as IB_SL.
bool refines(std::string_view key, std::string_view general);
bool isTcpKey(std::string_view key);
bool isRdmaKey(std::string_view key);
// The key as uct_config_modify of that UCX wants it.
std::string spelledFor(unsigned minorVersion, std::string_view key);

// The user's UCX_TLS or UCX_NET_DEVICES: "all", "a,b" or "^a,b".
class AllowList {
 public:
  AllowList(const Environment& environment, std::string_view key);
  bool allowsTransport(std::string_view transport) const;
  bool allowsDevice(std::string_view device) const;
  // The entries of a list that includes which match none of `devices`.
  std::vector<std::string> entriesWithout(const std::vector<std::string>& devices) const;
  // Only for a list that is set.
  const UserVariable& source() const { return source_; }

 private:
  UserVariable source_;
  std::vector<std::string> names_;
  bool excludes_ = true;
};

}  // namespace nccl_ucx::ucx
