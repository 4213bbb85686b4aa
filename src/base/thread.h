#pragma once

#include <pthread.h>

#include <csignal>
#include <memory>
#include <thread>

#include "base/status.h"

namespace nccl_ucx {

// Starts a thread that takes none of the host's signals.
template <class Body>
std::thread startThread(const char* name, const Body& body) {
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  // A fault that is blocked ends the process without the host's handler.
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&all, fault);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const auto restore = [](const sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); };
  const std::unique_ptr<sigset_t, decltype(restore)> restorer(&previous);
  try {
    return std::thread([name, body] {
      pthread_setname_np(pthread_self(), name);
      body();
    });
  } catch (const std::system_error& error) {
    throw Error(Status::System,
                "cannot start a thread: " + error.code().message() + "; raise ulimit -u or ulimit -v");
  }
}

}  // namespace nccl_ucx
