// nccl-tests makes its inputs and checks its results with kernels. These take the place of the three
// functions that launch them, so that its count of wrong values means something on the stand-in.
#include <cstring>

#include "cuda_calls.h"
#include "elements.h"
#include "fatal.h"
#include "loaded_nccl.h"

namespace nccl_ucx::test {
namespace {

// Never 0, which a cleared buffer holds, and small enough that a sum of floats is exact.
unsigned termOf(int rank, uint64_t seed, uint64_t index) {
  return 1 + ((index + seed * 1000003 + rank * 7919) * 0x9e3779b97f4a7c15 >> 48);
}

template <class Visitor>
void visitSummed(int type, int operation, Visitor visit) {
  if (operation == 0 && visitElement(type, visit)) return;
  fatal("only sums of integers, floats and doubles are modelled, not operation %d on type %d", operation,
        type);
}

// With the sum of the terms of ranks `first` to `end`.
int fillWithSums(void* elements, intptr_t count, int type, int operation, int first, int end, uint64_t seed,
                 intptr_t firstIndex) {
  visitSummed(type, operation, [&]<class T>(T) {
    for (intptr_t i = 0; i < count; ++i) {
      T sum{};
      for (int rank = first; rank < end; ++rank) sum += static_cast<T>(termOf(rank, seed, firstIndex + i));
      static_cast<T*>(elements)[i] = sum;
    }
  });
  return kOk;
}

int prepareInput(void* elements, intptr_t count, int type, int operation, int, int rank, uint64_t seed,
                 intptr_t firstIndex) {
  return fillWithSums(elements, count, type, operation, rank, rank + 1, seed, firstIndex);
}

int prepareExpected(void* elements, intptr_t count, int type, int operation, int ranks, uint64_t seed,
                    intptr_t firstIndex) {
  return fillWithSums(elements, count, type, operation, 0, ranks, seed, firstIndex);
}

int countWrong(const char* found, const char* expected, intptr_t count, int type, int, int, uint64_t,
               intptr_t, int64_t* wrong) {
  *wrong = 0;
  visitSummed(type, 0, [&](auto zero) {
    const size_t size = sizeof zero;
    for (size_t at = 0; at < count * size; at += size)
      *wrong += std::memcmp(found + at, expected + at, size) != 0;
  });
  return kOk;
}

[[gnu::constructor]] void redirectChecks() {
  const std::map<std::string_view, void*> replacements = {
      {"_Z26ncclVerifiablePrepareInputPvliiiiml", untyped(prepareInput)},
      {"_Z29ncclVerifiablePrepareExpectedPvliiiml", untyped(prepareExpected)},
      {"_Z20ncclVerifiableVerifyPKvS0_liiimlPl", untyped(countWrong)},
  };
  for (const auto& [name, symbol] : programSymbols()) {
    for (const auto& [start, ours] : replacements) {
      if (name.starts_with(start) && name.ends_with("CUstream_st")) redirect(symbol, ours);
    }
  }
}

}  // namespace
}  // namespace nccl_ucx::test
