// Any 128 bytes are refused with an Error, or are a handle that is safe to act on.
#include <algorithm>

#include "base/status.h"
#include "oob/handle.h"
#include "unit/ensure.h"

using namespace nccl_ucx;
using oob::Handle;
using test::ensure;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::array<std::byte, Handle::kSize> bytes{};
  std::copy_n(reinterpret_cast<const std::byte*>(data), std::min(size, bytes.size()), bytes.begin());
  Handle handle;
  try {
    handle = oob::decodeHandle(bytes);
  } catch (const Error&) {
    return 0;
  }
  sockaddr_storage address{};
  handle.address.to(address);
  ensure(oob::Address::from(reinterpret_cast<sockaddr&>(address)).text() == handle.address.text(),
         "a handle would call another address than it shows");

  std::array<std::byte, Handle::kSize> again{};
  encode(handle, again);
  const auto difference = std::ranges::mismatch(again, bytes).in1;
  ensure(std::all_of(difference, again.end(), [](std::byte each) { return each == std::byte{}; }),
         "a handle's own bytes differ in more than their padding");
  return 0;
}
