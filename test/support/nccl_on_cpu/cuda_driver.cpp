// The functions of CUDA's driver that NCCL and nccl-job call. They are handed out by name and not exported,
// so that UCX still finds a real driver's.
#include <fcntl.h>

#include <span>
#include <string>
#include <utility>

#include "cuda_calls.h"
#include "fatal.h"
#include "kernel.h"

namespace nccl_ucx::test {
namespace {

int succeed() {
  return kOk;
}

int errorText(int error, const char** text) {
  return answer(text, cudaGetErrorString(error));
}

int deviceNumbered(int* device, int number) {
  return number >= 0 && number < Gpu::kCount ? answer(device, number) : kInvalidDevice;
}

int deviceUuid(std::array<char, 16>* uuid, int gpu) {
  *uuid = {};
  std::snprintf(uuid->data(), uuid->size(), "%x.%x", getpid(), gpu & 0xff);
  return kOk;
}

int primaryContext(Gpu** context, int gpu) {
  return answer(context, &Gpu::numbered(gpu));
}

int currentContext(Gpu** context) {
  return answer(context, &Gpu::current());
}

int setContext(const Gpu* context) {
  if (context) context->makeCurrent();
  return kOk;
}

int addressRange(char** start, size_t* size, const void* address) {
  const std::optional<Block> block = memory().blockAround(address);
  if (!block) return kNotFound;
  if (start) *start = block->start;
  if (size) *size = block->size;
  return kOk;
}

int pointerAttribute(int* value, int which, const void* address) {
  enum { kMemoryKind = 2, kDeviceOrdinal = 9, kIsNotCuMem = 10 };
  constexpr int kDeviceMemory = 2;
  const std::optional<Block> block = memory().blockAround(address);
  if (!block) return kInvalidValue;
  if (which == kMemoryKind) return answer(value, kDeviceMemory);
  if (which == kDeviceOrdinal) return answer(value, block->gpu);
  if (which == kIsNotCuMem) return answer(value, !block->segment);
  return kNotSupported;
}

int granularity(size_t* bytes) {
  return answer(bytes, 2 << 20);
}

int createSegment(Segment** segment, off_t size, const Segment::Properties* properties) {
  const int file = memfd_create("cuMem", MFD_CLOEXEC);
  if (file < 0 || ftruncate(file, size) != 0) return kOutOfMemory;
  return answer(segment, new Segment{file, *properties});
}

int retainSegment(Segment** segment, const void* address) {
  const std::optional<Block> block = memory().blockAround(address);
  if (!block || !block->segment) return kInvalidValue;
  ++block->segment->references;
  return answer(segment, block->segment);
}

int releaseSegment(Segment* segment) {
  segment->release();
  return kOk;
}

int segmentProperties(Segment::Properties* properties, const Segment* segment) {
  return answer(properties, segment->properties);
}

int exportSegment(int* file, const Segment* segment) {
  return answer(file, fcntl(segment->file, F_DUPFD_CLOEXEC, 0));
}

int importSegment(Segment** segment, intptr_t file) {
  return answer(segment, new Segment{fcntl(static_cast<int>(file), F_DUPFD_CLOEXEC, 0), {}});
}

int reserveAddresses(void** start, size_t size) {
  *start = Memory::reserve(size);
  return *start ? kOk : kOutOfMemory;
}

int freeAddresses(void* start, size_t size) {
  return munmap(start, size) == 0 ? kOk : kInvalidValue;
}

int mapSegment(char* start, size_t size, off_t offset, Segment* segment) {
  return memory().map(start, size, segment, offset) ? kOk : kInvalidValue;
}

int unmapSegments(char* start, size_t size) {
  return memory().unmap(start, size) ? kOk : kInvalidValue;
}

struct LaunchConfig {
  unsigned shape[7];
  Stream* stream;
};

struct LaunchArguments {  // the list of tags and values with which NCCL passes one block
  uintptr_t blockTag;
  const char* block;
  uintptr_t sizeTag;
  const size_t* size;
};

int launch(const LaunchConfig* config, const void*, void**, const LaunchArguments* list) {
  if (!list || list->blockTag != 1 || list->sizeTag != 2) fatal("not a launch of NCCL's main kernel");
  const std::vector<char> block(list->block, list->block + *list->size);
  return enqueue(config->stream, [block] { runKernel(block.data()); });
}

// How NCCL's one-sided calls start a put, and wait for its end or for a signal.
struct WordOperation {
  enum Kind { kWait = 4, kWrite = 5 };
  Kind kind;
  uint64_t* word;
  uint64_t value;
  unsigned flags;  // 0 waits for at least the value
  uint64_t unused[2];
};

void operateOnWord(const WordOperation& operation) {
  const std::atomic_ref word(*operation.word);
  if (operation.kind == WordOperation::kWrite) return word.store(operation.value);
  if (operation.kind != WordOperation::kWait || operation.flags != 0) {
    fatal("a stream's memory operation %d with flags %u is not modelled", operation.kind, operation.flags);
  }
  while (static_cast<int64_t>(word.load() - operation.value) < 0) usleep(50);
}

int operateOnWords(Stream* stream, unsigned count, const WordOperation* operations) {
  for (const WordOperation& operation : std::span(operations, count)) {
    enqueue(stream, [operation] { operateOnWord(operation); });
  }
  return kOk;
}

// NCCL looks up many functions that it never calls, so each gets a stub that knows its name.
constexpr size_t kStubs = 128;
std::array<const char*, kStubs> stubNames;

template <size_t... Numbers>
void* stubFor(const char* name, std::index_sequence<Numbers...>) {
  static const std::array<int (*)(), kStubs> stubs = {[] { return notProvided(stubNames[Numbers]); }...};
  static std::atomic<size_t> used = 0;
  const size_t number = used++;
  if (number >= kStubs) fatal("more than %zu driver functions are not provided", kStubs);
  stubNames[number] = name;
  return untyped(stubs[number]);
}

}  // namespace

// `name` must stay valid.
void* ncclOnCpuDriverFunction(const char* name) {
  static const auto* functions = new std::map<std::string_view, void*>{
      {"cuCtxGetCurrent", untyped(currentContext)},
      {"cuCtxGetDevice", untyped(cudaGetDevice)},
      {"cuCtxSetCurrent", untyped(setContext)},
      {"cuCtxSynchronize", untyped(cudaDeviceSynchronize)},
      {"cuDeviceGet", untyped(deviceNumbered)},
      {"cuDeviceGetAttribute", untyped(cudaDeviceGetAttribute)},
      {"cuDeviceGetUuid", untyped(deviceUuid)},
      {"cuDevicePrimaryCtxRetain", untyped(primaryContext)},
      {"cuGetErrorName", untyped(errorText)},
      {"cuGetErrorString", untyped(errorText)},
      {"cuInit", untyped(succeed)},
      {"cuLaunchKernelEx", untyped(launch)},
      {"cuMemAddressFree", untyped(freeAddresses)},
      {"cuMemAddressReserve", untyped(reserveAddresses)},
      {"cuMemAlloc_v2", untyped(cudaMalloc)},
      {"cuMemCreate", untyped(createSegment)},
      {"cuMemExportToShareableHandle", untyped(exportSegment)},
      {"cuMemFree_v2", untyped(cudaFree)},
      {"cuMemGetAddressRange", untyped(addressRange)},
      {"cuMemGetAllocationGranularity", untyped(granularity)},
      {"cuMemGetAllocationPropertiesFromHandle", untyped(segmentProperties)},
      {"cuMemGetHandleForAddressRange", untyped(exportDmaBuf)},
      {"cuMemImportFromShareableHandle", untyped(importSegment)},
      {"cuMemMap", untyped(mapSegment)},
      {"cuMemRelease", untyped(releaseSegment)},
      {"cuMemRetainAllocationHandle", untyped(retainSegment)},
      {"cuMemSetAccess", untyped(succeed)},
      {"cuMemUnmap", untyped(unmapSegments)},
      {"cuMemcpy", untyped(cudaMemcpy)},
      {"cuPointerGetAttribute", untyped(pointerAttribute)},
      {"cuStreamBatchMemOp", untyped(operateOnWords)},
      {"cuStreamCreate", untyped(cudaStreamCreateWithFlags)},
      {"cuStreamQuery", untyped(cudaStreamQuery)},
  };
  const auto found = functions->find(name);
  return found == functions->end() ? stubFor(name, std::make_index_sequence<kStubs>()) : found->second;
}

}  // namespace nccl_ucx::test
