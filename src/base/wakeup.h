#pragma once

#include <sys/eventfd.h>

#include "base/file_descriptor.h"

namespace nccl_ucx {

// Wakes a thread that polls the descriptor. Any thread may call.
class Wakeup {
 public:
  int descriptor() const { return event_.get(); }
  void signal() const { eventfd_write(event_.get(), 1); }
  void clear() const {
    eventfd_t count = 0;
    eventfd_read(event_.get(), &count);
  }

 private:
  FileDescriptor event_ = FileDescriptor::from([] { return eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC); },
                                               "cannot create an event descriptor");
};

}  // namespace nccl_ucx
