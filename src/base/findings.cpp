#include "base/findings.h"

#include <atomic>

#include "base/log.h"

namespace nccl_ucx::findings {
namespace {

std::atomic<Observer> currentObserver;

}  // namespace

void setObserver(Observer observer) {
  currentObserver = observer;
}

void report(Kind kind, const std::string& name, const std::string& value, const std::string& reason) {
  if (const Observer observer = currentObserver)
    observer(static_cast<int>(kind), name.c_str(), value.c_str(), reason.c_str());
}

void setting(const std::string& name, const std::string& value, const char* source) {
  log::detail("setting %s=%s (%s)", name.c_str(), value.c_str(), source);
  report(Kind::Setting, name, value, source);
}

void ignored(const std::string& name, const std::string& why, bool warn) {
  (warn ? log::warn : log::detail)("variable %.100s ignored: %s", name.c_str(), why.c_str());
  report(Kind::IgnoredVariable, name, "", why);
}

}  // namespace nccl_ucx::findings
