// Hands a tuning to the UCX that is loaded.

#include <ucs/config/global_opts.h>

#include <array>

#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "ucx/library.h"
#include "ucx/tuning.h"
#include "ucx/variables.h"

namespace nccl_ucx::ucx {
namespace {

using Reasons = std::map<std::string, std::string>;

// ucp_config_modify would change such a key for MPI too.
bool isProcessWide(const std::string& key) {
  std::array<char, 256> value{};
  return ucs_global_opts_get_value(key.c_str(), value.data(), value.size()) == UCS_OK;
}

void apply(ucp_config_t* config, const Tuning::Entry& entry, Reasons& ignored) {
  const bool users = !entry.variable.empty();
  if (users && isProcessWide(entry.key)) {
    ignored[entry.variable] = "UCX has one value for the whole process; set UCX_" + entry.key;
    return;
  }
  takeComplaint();
  const std::string key = spelledFor(libraryMinorVersion(), entry.key);
  const ucs_status_t status = ucp_config_modify(config, key.c_str(), entry.value.c_str());
  if (status == UCS_OK) return;
  if (!users) return check(status, "cannot set UCX's " + entry.key + " to " + entry.value);
  // UCX answers an unknown key and a bad value alike, but explains only the value.
  const std::string complaint = takeComplaint();
  if (!complaint.empty()) {
    throw Error(Status::InvalidUsage, formatted("%s=%.100s is not valid: %s", entry.variable.c_str(),
                                                entry.value.c_str(), complaint.c_str()));
  }
  ignored[entry.variable] = "this UCX has no such setting; `ucx_info -c` lists them";
}

ConfigHandle makeConfig(const Tuning& tuning, Reasons& ignored) {
  adoptLibrary();
  ucp_config_t* raw = nullptr;
  if (ucp_config_read(nullptr, nullptr, &raw) != UCS_OK) {
    throw Error(Status::InvalidUsage, "UCX refuses one of its UCX_* variables: " + takeComplaint());
  }
  ConfigHandle config(raw);
  for (const Tuning::Entry& entry : tuning.entries) apply(config.get(), entry, ignored);
  return config;
}

}  // namespace

Tuning tune(const Device& device, const Settings& settings, const Environment& environment,
            int trafficClass) {
  return tuneFor(libraryMinorVersion(), device, settings, environment, trafficClass);
}

ConfigHandle makeConfig(const Tuning& tuning) {
  Reasons loggedAtInit;
  return makeConfig(tuning, loggedAtInit);
}

void reviewTuning(const std::vector<Device>& devices, const Settings& settings,
                  const Environment& environment) {
  Reasons ignored;
  for (const Device& device : devices) {
    Tuning tuning = tune(device, settings, environment, -1);
    makeConfig(tuning, ignored);
    ignored.merge(tuning.ignored);
  }
  for (const UserVariable& variable : userVariables(environment)) {
    if (ignored.contains(variable.name)) continue;
    log::detail("setting %s=%s (environment)", variable.name.c_str(), variable.value.c_str());
  }
  for (const auto& [name, why] : ignored) log::detail("variable %s ignored: %s", name.c_str(), why.c_str());
}

}  // namespace nccl_ucx::ucx
