#include "ucx/loopback.h"

#include "ucx/library.h"
#include "ucx/worker.h"

namespace nccl_ucx::ucx {

Loopback::Loopback(Worker& worker)
    : scratch_(worker.scratch()),
      endpoint_(worker.get(), worker.self().ucxAddress, {},
                "cannot connect " + worker.device().name + " to itself, to flush GPU memory") {}

RemoteKeyHandle Loopback::keyFor(const Region& region) {
  ucp_rkey_h key = nullptr;
  check(ucp_ep_rkey_unpack(endpoint_.get(), region.packedKey().data(), &key),
        "cannot prepare to flush GPU memory");
  return RemoteKeyHandle(key);
}

void* Loopback::read(const std::byte* address, ucp_rkey_h key, ucp_send_nbx_callback_t callback,
                     void* argument) {
  ucp_request_param_t params;
  params.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
  params.cb.send = callback;
  params.user_data = argument;
  describeMemory(params, scratch_.region.get());
  return ucp_get_nbx(endpoint_.get(), scratch_.bytes.data(), 1, reinterpret_cast<uintptr_t>(address), key,
                     &params);
}

}  // namespace nccl_ucx::ucx
