// Stands for MPI or any other library that shares the process's UCX.

#include <ucp/api/ucp.h>

#include <thread>

// Makes UCX log an error, on a thread with none of the caller's frames. True if it did fail.
bool provokeUcxAsAnotherUser() {
  bool failed = false;
  std::thread([&] {
    ucp_config_t* config = nullptr;
    if (ucp_config_read(nullptr, nullptr, &config) != UCS_OK) return;
    failed = ucp_config_modify(config, "RNDV_SCHEME", "this error is expected") != UCS_OK;
    ucp_config_release(config);
  }).join();
  return failed;
}
