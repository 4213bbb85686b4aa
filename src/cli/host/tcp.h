#pragma once

#include <stdexcept>
#include <string>

#include "base/clock.h"
#include "base/file_descriptor.h"

// The control connections between machines.
namespace nccl_ucx::cli {

struct Endpoint {
  std::string host;  // empty: every address of this machine
  int port = 0;

  std::string text() const;
};

struct UnknownHost : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// HOST, HOST:PORT, [IPV6]:PORT or a bare PORT. Throws UsageError.
Endpoint parseEndpoint(const std::string& text, int defaultPort);

// Throws UnknownHost.
std::string numericAddressOf(const std::string& host);

// Port 0 asks for a free one, and is replaced by it.
FileDescriptor listenAt(Endpoint& endpoint);
// Never waits; the result is empty if nobody is there.
FileDescriptor acceptFrom(const FileDescriptor& listener);

// Throws Error if the endpoint does not answer, and UnknownHost if its name is unknown.
FileDescriptor connectTo(const Endpoint& endpoint, Clock::time_point deadline);

}  // namespace nccl_ucx::cli
