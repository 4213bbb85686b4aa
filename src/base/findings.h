#pragma once

#include <string>

// What `init` decides and why, as data for `nccl-ucx info`. The log says the same in words, which may change.
namespace nccl_ucx::findings {

// The command and the plugin may be of different releases: add kinds at the end, and ignore unknown ones.
// clang-format off
enum class Kind : int {  // name       value        reason
  Plugin,                //            version
  Ucx,                   // path       version
  DeviceKept,            // device                  why
  DeviceDropped,         // device                  why
  GpuVendor,             //            vendor
  GpuDirect,             // device     "on", "off"  why
  Setting,               // variable   value        "default", "environment"
  IgnoredVariable,       // variable                why
};
// clang-format on

// Called on the thread that calls `init`, whether or not that then succeeds. No text is null.
using Observer = void (*)(int kind, const char* name, const char* value, const char* reason);

// The plugin exports a function of this name that takes an Observer. Another signature needs another name.
inline constexpr const char* kSymbol = "ncclUcxObserveInit_v1";

// The rest is for the plugin alone. Under NCCL there is no observer.
void setObserver(Observer observer);
void report(Kind kind, const std::string& name, const std::string& value, const std::string& reason = "");

// These also write the line of the log.
void setting(const std::string& name, const std::string& value, const char* source = "environment");
void ignored(const std::string& name, const std::string& why, bool warn = false);

}  // namespace nccl_ucx::findings
