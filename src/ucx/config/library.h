#pragma once

#include <ucs/type/status.h>

#include <string>

// The UCX library as a guest of the host process.
namespace nccl_ucx::ucx {

// Routes UCX's messages to our log, and throws if the UCX loaded is too old for this build, or is hidden by
// another copy. Repeatable.
void adoptLibrary();

// The minor version of the UCX loaded: 22 for 1.22.0.
unsigned libraryMinorVersion();
const char* libraryVersion();
const char* libraryPath();
// "1.22.0 (/usr/lib/libucp.so.0)"
std::string libraryDescription();

// What UCX last complained of on this thread, if anything; it is then forgotten.
std::string takeComplaint();

// "TEXT (COMPLAINT)", or the text alone.
std::string withComplaint(const std::string& text);

// Throws a system error "WHAT: STATUS", with what UCX last complained of on this thread.
void check(ucs_status_t status, const std::string& what);

}  // namespace nccl_ucx::ucx
