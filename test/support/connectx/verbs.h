// What the two halves of the library that stands in for libibverbs and libmlx5 share.
#pragma once

#include <infiniband/mlx5dv.h>

#include <cstddef>
#include <map>
#include <mutex>

#include "protocol.h"

namespace nccl_ucx::test::connectx {

struct Context {
  static Context& of(ibv_context* context) { return *static_cast<Holder*>(verbs_get_ctx(context))->self; }

  // A call that makes an object passes it, so that its events can be given back.
  uint32_t ask(const Call& call, void* made = nullptr);
  // The object of the next event in the pipe, or null.
  void* nextEvent(int pipe, Event& event);

  struct Holder : verbs_context {
    Context* self;
  } verbs{};
  uint32_t adapter = 0;
  int card = -1;
  int eventWriter = -1;
  std::mutex mutex;
  std::map<uint32_t, void*> objects;
};

struct DeviceMemory : ibv_dm {
  void* bytes;
  size_t size;
};

struct AddressHandle : ibv_ah {
  mlx5_wqe_av vector;
};

// Gives null, as a call that fails does.
inline std::nullptr_t refuse(int error) {
  errno = error;
  return nullptr;
}

void openPipe(int& reader, int& writer);

}  // namespace nccl_ucx::test::connectx
