#include "ucx/config/uct_config.h"

#include <dlfcn.h>
#include <ucs/config/global_opts.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/status.h"
#include "base/text.h"
#include "base/wheel.h"
#include "ucx/config/library.h"
#include "ucx/config/variables.h"

// UCX exports this, but declares it in no installed header.
extern "C" uct_component uct_tcp_component;

namespace nccl_ucx::ucx {
namespace {

// A domain and an interface each take their own keys, and know nothing of the other's.
void apply(void* config, const Tuning& tuning, Applied* applied) {
  for (const Tuning::Entry& entry : tuning.entries) {
    takeComplaint();
    const std::string key = spelledFor(libraryMinorVersion(), entry.key);
    const ucs_status_t status = uct_config_modify(config, key.c_str(), entry.value.c_str());
    if (status == UCS_ERR_NO_ELEM) continue;
    if (entry.variable.empty()) {
      check(status, "cannot set UCX's " + entry.key + " to " + entry.value);
    } else if (status != UCS_OK) {
      throw Error(Status::InvalidUsage, formatted("%s=%.100s is not valid: %s", entry.variable.c_str(),
                                                  entry.value.c_str(), takeComplaint().c_str()));
    } else if (applied) {
      applied->insert(entry.variable);
    }
  }
}

// UCX does not say which variable it refuses, but it quotes the value.
void requireReadable(ucs_status_t status) {
  if (status == UCS_OK) return;
  const std::string complaint = takeComplaint();
  std::vector<std::string> suspects;
  for (const UserVariable& each : userVariables(processEnvironment())) {
    const auto isQuoted = [&](const std::string& text) { return complaint.find(text) != std::string::npos; };
    if (!each.forPlugin && isQuoted(each.value) && isQuoted(each.key.substr(each.key.rfind('_') + 1)))
      suspects.push_back(each.text());
  }
  throw Error(Status::InvalidUsage,
              formatted("UCX refuses %.200s: %s",
                        suspects.empty() ? "one of its UCX_* variables" : joined(suspects, " or ").c_str(),
                        complaint.c_str()));
}

std::optional<std::string> processWideValue(const char* key) {
  std::array<char, PATH_MAX> value{};
  if (ucs_global_opts_get_value(key, value.data(), value.size()) != UCS_OK) return {};
  return value.data();
}

// uct_query_components would load every module, and those for CUDA start its driver and may make a context.
// So this loads only the one for verbs, without its part for CUDA, "gda". A later user of UCX still gets the
// other modules.
uct_component_h loadVerbsComponent() {
  const std::string modules = processWideValue("MODULES").value_or("all");
  if (!AllowList({{"UCX_MODULES", modules}}, "MODULES").allowsDevice("ib")) return nullptr;
  if (modules == "all" || modules.starts_with('^'))
    ucs_global_opts_set_value("MODULES", (modules == "all" ? "^gda" : modules + ",gda").c_str());
  const bool inWheel = std::string_view(libraryPath()).ends_with(wheel::kLibrarySuffix);
  const std::string file = "libuct_ib" + std::string(inWheel ? wheel::kLibrarySuffix : ".so.0");
  const std::string symbol = std::string(inWheel ? wheel::kSymbolPrefix : "") + "uct_ib_component";
  void* module = nullptr;
  for (const std::filesystem::path& folder : {std::filesystem::path(libraryPath()).parent_path() / "ucx",
                                              {processWideValue("MODULE_DIR").value_or("")}}) {
    if (!module) module = dlopen((folder / file).c_str(), RTLD_LAZY);
  }
  ucs_global_opts_set_value("MODULES", modules.c_str());
  return module ? static_cast<uct_component_h>(dlsym(module, symbol.c_str())) : nullptr;
}

}  // namespace

uct_component_h findComponent(std::string_view name) {
  if (name == "tcp") return &uct_tcp_component;
  static uct_component* const verbs = loadVerbsComponent();
  return verbs;
}

std::vector<std::string> domainsOf(uct_component_h component) {
  uct_component_attr_t attributes{};
  attributes.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT;
  if (!component || uct_component_query(component, &attributes) != UCS_OK) return {};
  std::vector<uct_md_resource_desc_t> domains(attributes.md_resource_count +
                                              64);  // some may be added meanwhile
  attributes.field_mask |= UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
  attributes.md_resources = domains.data();
  domains.resize(uct_component_query(component, &attributes) == UCS_OK ? attributes.md_resource_count : 0);
  std::vector<std::string> names;
  for (const uct_md_resource_desc_t& domain : domains) names.emplace_back(domain.md_name);
  return names;
}

DomainHandle openDomain(uct_component_h component, const std::string& name, const Tuning& tuning,
                        Applied* applied) {
  if (!component) return nullptr;
  const SetupScope scope;
  uct_md_config_t* config = nullptr;
  requireReadable(uct_md_config_read(component, nullptr, nullptr, &config));
  const Owned<uct_md_config_t, uct_config_release> owner(config);
  apply(config, tuning, applied);
  uct_md_h domain = nullptr;
  return DomainHandle(uct_md_open(component, name.c_str(), config, &domain) == UCS_OK ? domain : nullptr);
}

InterfaceConfig makeInterfaceConfig(uct_md_h domain, const std::string& transport, const Tuning& tuning,
                                    Applied* applied) {
  uct_iface_config_t* raw = nullptr;
  requireReadable(uct_md_iface_config_read(domain, transport.c_str(), nullptr, nullptr, &raw));
  InterfaceConfig config(raw);
  apply(raw, tuning, applied);
  return config;
}

bool isProcessWide(const std::string& key) {
  return processWideValue(key.c_str()).has_value();
}

}  // namespace nccl_ucx::ucx
