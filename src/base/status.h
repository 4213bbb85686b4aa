#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

namespace nccl_ucx {

// Numbered as ncclResult_t, so that the entry points only cast.
enum class Status {
  Ok = 0,
  System = 2,           // this host's fault: no memory, descriptor or device
  InvalidArgument = 4,  // the caller's bug
  InvalidUsage = 5,     // a bad setting, or sizes or settings that do not agree
  Remote = 6,           // a lost peer, or the network to it
};

// What set-up code throws. The entry point logs the message.
class Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  Status status() const { return status_; }

 private:
  Status status_;
};

inline Error systemError(const std::string& what, int code = errno) {
  const char* cure = code == EMFILE ? "; raise ulimit -n" : code == ENOMEM ? "; raise ulimit -v" : "";
  return {Status::System, what + ": " + std::generic_category().message(code) + cure};
}

}  // namespace nccl_ucx
