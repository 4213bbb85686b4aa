#pragma once

#include <uct/api/uct.h>

#include <set>
#include <string>

#include "ucx/config/owned.h"
#include "ucx/config/tuning.h"

// Hands a tuning to the UCX that is loaded. Each call throws if UCX refuses a value.
namespace nccl_ucx::ucx {

using DomainHandle = Owned<uct_md, uct_md_close>;
using InterfaceConfig = Owned<uct_iface_config_t, uct_config_release>;
// The names of the user's variables that UCX has taken.
using Applied = std::set<std::string>;

// "tcp" or "ib". Null if this UCX lacks it.
uct_component_h findComponent(std::string_view name);
// The adapters that UCX is willing to drive, which those for management are not.
std::vector<std::string> domainsOf(uct_component_h component);

// Null if it does not open; takeComplaint() may then say why.
DomainHandle openDomain(uct_component_h component, const std::string& name, const Tuning& tuning,
                        Applied* applied = nullptr);
InterfaceConfig makeInterfaceConfig(uct_md_h domain, const std::string& transport, const Tuning& tuning,
                                    Applied* applied = nullptr);

// Whether UCX has one value of a key for the whole process, as it has for LOG_LEVEL.
bool isProcessWide(const std::string& key);

}  // namespace nccl_ucx::ucx
