// Generates the tables of settings in docs/. With UPDATE_DOCS=1 it writes them; otherwise it compares.

#include <cstdlib>
#include <fstream>
#include <map>
#include <span>

#include "base/nccl_variables.h"
#include "base/settings.h"
#include "base/text.h"
#include "support/catch.h"
#include "ucx/config/tuning_table.h"

namespace nccl_ucx::test {
namespace {

std::string row(const std::vector<std::string>& cells) {
  return "| " + joined(cells, " | ") + " |\n";
}

std::string header(const std::vector<std::string>& cells) {
  return row(cells) + row(std::vector<std::string>(cells.size(), "---"));
}

std::string code(std::string_view text) {
  return "`" + std::string(text) + "`";
}

std::string ownSettings() {
  std::string table = header({"Variable", "Default", "Values", "Meaning"});
  for (const Setting& setting : settingsTable()) {
    table += row({code(setting.name), setting.fallback.empty() ? "none" : code(setting.fallback),
                  std::string(setting.accepted), std::string(setting.help)});
  }
  return table;
}

std::string ncclSettings() {
  std::string table = header({"Variable", "Values", "Meaning"});
  for (const NcclVariable& variable : ncclVariables())
    table += row({code(variable.name), std::string(variable.accepted), std::string(variable.help)});
  return table;
}

std::string ignoredSettings() {
  std::string table = header({"Variables", "Why"});
  for (const IgnoredVariables& group : ignoredNcclVariables()) {
    std::vector<std::string> names;
    for (const std::string_view name : split(group.names, ' ')) names.push_back(code(name));
    table += row({joined(names, ", "), std::string(group.why)});
  }
  return table;
}

std::string where(const ucx::TuningRule& rule) {
  constexpr const char* kScopes[] = {"TCP", "RDMA", "RC and DC", "UD", "RDMA, under RCCL"};
  std::string text = kScopes[static_cast<int>(rule.scope)];
  if (rule.since > 0) text += formatted(", from UCX 1.%u", rule.since);
  if (rule.until != UINT_MAX) text += formatted(", up to UCX 1.%u", rule.until);
  return text;
}

std::string shown(std::string_view value) {
  return value.starts_with('(') ? std::string(value.substr(1, value.size() - 2)) : code(value);
}

std::string rules(std::span<const ucx::TuningRule> rules) {
  std::string table = header({"UCX key", "Value", "Where", "Why"});
  for (const ucx::TuningRule& rule : rules) {
    table += row({code(rule.key), shown(rule.value), where(rule), std::string(rule.why)});
  }
  return table;
}

void fillIn(std::string& page, const std::string& name, const std::string& table) {
  const std::string opening = "<!-- generated: " + name + " -->\n";
  const size_t marker = page.find(opening);
  REQUIRE(marker != std::string::npos);
  const size_t start = marker + opening.size();
  page.replace(start, page.find("<!-- end -->", start) - start, "\n" + table + "\n");
}

void checkPage(const std::string& path, const std::map<std::string, std::string>& tables) {
  std::string page;
  std::getline(std::ifstream(path), page, '\0');
  std::string current = page;
  for (const auto& [name, table] : tables) fillIn(current, name, table);
  if (std::getenv("UPDATE_DOCS")) {
    REQUIRE((std::ofstream(path) << current).good());
    return;
  }
  INFO("to bring it up to date: UPDATE_DOCS=1 BUILD/test/unit/unit '[docs]'");
  CHECK((page == current));
}

}  // namespace

TEST_CASE("docs/configuration.md is current", "[docs]") {
  checkPage(NCCL_UCX_SOURCE_ROOT "/docs/configuration.md",
            {{"ours", ownSettings()}, {"NCCL's", ncclSettings()}, {"ignored", ignoredSettings()}});
}

TEST_CASE("docs/dev/ucx-settings.md is current", "[docs]") {
  checkPage(NCCL_UCX_SOURCE_ROOT "/docs/dev/ucx-settings.md",
            {{"defaults", rules(ucx::kDefaultRules)}, {"required", rules(ucx::kRequiredRules)}});
}

}  // namespace nccl_ucx::test
