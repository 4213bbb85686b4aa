// The variables by which job scripts written for NVIDIA's plugin pick a back end or switch it off.

#include <cstdlib>

#include "base/findings.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/status.h"
#include "base/text.h"

namespace nccl_ucx {
namespace {

constexpr const char* kNetworkNames[] = {"UCX", "UCX-RMA", "UCX-UCT", "UCX-UCT-RD"};

const char* nameMatching(std::string_view wanted) {
  for (const char* name : kNetworkNames) {
    if (equalIgnoringCase(name, wanted)) return name;
  }
  return nullptr;
}

[[noreturn]] void decline(const std::string& cause) {
  throw Error(Status::InvalidUsage, "switched off by " + cause);
}

}  // namespace

const char* networkName() {
  const char* wanted = std::getenv("NCCL_NET");
  const char* name = wanted ? nameMatching(wanted) : nullptr;
  return name ? name : kNetworkNames[0];
}

void declineIfUnwanted(const Environment& environment) {
  const auto isOn = [&](const char* name) { return parseFlag(valueOf(environment, name)).value_or(false); };
  for (const char* name : {"NCCL_UCX_DISABLE", "NCCL_UCX_RMA_DISABLE"}) {
    if (isOn(name)) decline(formatted("%s; unset it to use this plugin", name));
  }
  const auto declineUnlessNamed = [&](const char* name) {
    if (!nameMatching(valueOf(environment, "NCCL_NET"))) {
      decline(formatted("%s; unset it, or set NCCL_NET=UCX, to use this plugin", name));
    }
    findings::ignored(name, "NCCL_NET asks for this plugin");
  };
  if (isOn("NCCL_IBEXT_DISABLE")) declineUnlessNamed("NCCL_IBEXT_DISABLE");
  if (equalIgnoringCase(valueOf(environment, "NCCL_PLUGIN_P2P"), "ib")) declineUnlessNamed("NCCL_PLUGIN_P2P");
}

}  // namespace nccl_ucx
