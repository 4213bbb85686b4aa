#include "ucx/endpoint.h"

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "ucx/library.h"

namespace nccl_ucx::ucx {

Endpoint::Endpoint(ucp_worker_h worker, const std::string& address, ucp_err_handler_t onError,
                   const std::string& what)
    : hasPeer_(onError.cb != nullptr) {
  // UCX takes no length, so zeros behind the address keep a damaged one from reading astray.
  const std::string padded = address + std::string(4096, '\0');
  ucp_ep_params_t params{};
  params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
  params.address = reinterpret_cast<const ucp_address_t*>(padded.data());
  if (hasPeer_) {
    params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    params.err_handler = onError;
  }
  check(ucp_ep_create(worker, &params, &handle_), what);
}

Endpoint::~Endpoint() {
  if (closing_) ucp_request_free(closing_);
}

// UCX's description is read because ucp_ep_query lists no lanes before 1.14. One not understood means no.
bool Endpoint::keepsOrder() const {
  char* text = nullptr;
  size_t size = 0;
  FILE* stream = open_memstream(&text, &size);
  if (!stream) return false;
  ucp_ep_print_info(handle_, stream);
  std::fclose(stream);
  const Handle<char, std::free> owner(text);
  int reliable = 0;
  for (const std::string_view line : split({text, size}, '\n')) {
    const auto has = [&](std::string_view word) { return line.find(word) != std::string_view::npos; };
    if (!has(" lane[")) continue;
    if (has(":rc_")) {
      ++reliable;
    } else if (!has(":ud_") || has(" am") || has(" rma")) {
      return false;
    }
  }
  return reliable == 1;
}

void Endpoint::close() {
  if (!handle_) return;
  ucp_request_param_t params{};
  params.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
  params.flags = hasPeer_ ? UCP_EP_CLOSE_FLAG_FORCE : 0;
  void* request = ucp_ep_close_nbx(std::exchange(handle_, nullptr), &params);
  if (UCS_PTR_IS_PTR(request)) closing_ = request;
}

bool Endpoint::isClosed() {
  if (closing_ && ucp_request_check_status(closing_) != UCS_INPROGRESS) {
    ucp_request_free(std::exchange(closing_, nullptr));
  }
  return !handle_ && !closing_;
}

}  // namespace nccl_ucx::ucx
