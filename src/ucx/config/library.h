#pragma once

#include <ucs/type/status.h>

#include <clocale>
#include <string>

// The UCX library as a guest of the host process.
namespace nccl_ucx::ucx {

// Routes UCX's messages to our log, and throws if the UCX loaded is too old for this build, or is hidden by
// another copy. Repeatable.
void adoptLibrary();

// Lives around calls that set UCX up. UCX parses its own defaults in the thread's locale, so that is "C"
// meanwhile, and its messages are ours even if the process has another user of it.
class SetupScope {
 public:
  SetupScope();
  SetupScope(const SetupScope&) = delete;
  SetupScope& operator=(const SetupScope&) = delete;
  ~SetupScope();

 private:
  const locale_t before_;
};

// The minor version of the UCX loaded: 22 for 1.22.0.
unsigned libraryMinorVersion();
const char* libraryVersion();
const char* libraryPath();
// "1.22.0 (/usr/lib/libucp.so.0)"
std::string libraryDescription();

// What UCX has complained of on this thread, if anything; it is then forgotten.
std::string takeComplaint();

// "TEXT (COMPLAINT)", or the text alone.
std::string withComplaint(const std::string& text);

// Throws a system error "WHAT: STATUS", with what UCX has complained of on this thread.
void check(ucs_status_t status, const std::string& what);

}  // namespace nccl_ucx::ucx
