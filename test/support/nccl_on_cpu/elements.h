#pragma once

#include <cstdint>

namespace nccl_ucx::test {

// Calls `visit` with a zero of the type that sums elements of this ncclDataType_t, if the stand-in has one.
// Signed sums are the same as unsigned ones.
template <class Visitor>
bool visitElement(int type, Visitor visit) {
  if (type == 0 || type == 1) return visit(uint8_t{}), true;
  if (type == 2 || type == 3) return visit(uint32_t{}), true;
  if (type == 4 || type == 5) return visit(uint64_t{}), true;
  if (type == 7) return visit(float{}), true;
  if (type == 8) return visit(double{}), true;
  return false;
}

}  // namespace nccl_ucx::test
