#pragma once

#include <cstdint>
#include <string>

namespace nccl_ucx::telemetry {

// Something that happened to a link, as a trace marks it.
struct Fault {
  const char* name;  // "failover", "link back", "peer lost" or "stall"
  std::string port;
  uint64_t peerProcess;
  std::string peerName;
  std::string text;
};

}  // namespace nccl_ucx::telemetry
