#include "base/imports.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <span>

#include "base/status.h"
#include "base/wheel.h"

namespace nccl_ucx {
namespace {

struct LoadedObject {
  uintptr_t base;
  std::span<const Elf64_Phdr> segments;

  bool holds(uintptr_t address, Elf64_Word type) const {
    return std::ranges::any_of(segments, [&](const Elf64_Phdr& segment) {
      return segment.p_type == type && address - base - segment.p_vaddr < segment.p_memsz;
    });
  }

  std::map<Elf64_Sxword, uintptr_t> dynamicSection() const {
    std::map<Elf64_Sxword, uintptr_t> values;
    for (const Elf64_Phdr& segment : segments) {
      if (segment.p_type != PT_DYNAMIC) continue;
      for (auto* entry = at<Elf64_Dyn>(segment.p_vaddr); entry->d_tag != DT_NULL; ++entry)
        values[entry->d_tag] = entry->d_un.d_val;
    }
    return values;
  }

  // Some loaders add the base to the addresses in the dynamic section, and some do not.
  template <class T>
  const T* at(uintptr_t address) const {
    return reinterpret_cast<const T*>(address < base ? base + address : address);
  }
};

std::optional<LoadedObject> objectHolding(const void* address) {
  struct Search {
    uintptr_t address;
    std::optional<LoadedObject> found;
  } search{reinterpret_cast<uintptr_t>(address), {}};
  const auto visit = [](dl_phdr_info* info, size_t, void* opaque) -> int {
    Search& state = *static_cast<Search*>(opaque);
    const LoadedObject object{info->dlpi_addr, {info->dlpi_phdr, info->dlpi_phnum}};
    if (object.holds(state.address, PT_LOAD)) state.found = object;
    return state.found.has_value();
  };
  dl_iterate_phdr(visit, &search);
  return search.found;
}

// The loader has made read-only each page whose last byte is in the RELRO segment.
void writeSlot(const LoadedObject& object, uintptr_t address, const void* value) {
  const std::atomic_ref slot(*reinterpret_cast<const void**>(address));
  if (slot.load() == value) return;
  const size_t pageSize = getpagesize();
  const uintptr_t page = address / pageSize * pageSize;
  const bool isProtected = object.holds(page + pageSize - 1, PT_GNU_RELRO);
  if (isProtected && mprotect(reinterpret_cast<void*>(page), pageSize, PROT_READ | PROT_WRITE) != 0)
    throw systemError("cannot redirect a call of UCX's: mprotect failed");
  slot.store(value);
  if (isProtected) mprotect(reinterpret_cast<void*>(page), pageSize, PROT_READ);
}

}  // namespace

bool redirectImport(const void* inside, std::string_view function, const void* replacement) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const std::optional<LoadedObject> object = objectHolding(inside);
  if (!object) return false;
  std::map<Elf64_Sxword, uintptr_t> dynamic = object->dynamicSection();
  const auto* symbols = object->at<Elf64_Sym>(dynamic[DT_SYMTAB]);
  const auto* names = object->at<char>(dynamic[DT_STRTAB]);
  bool found = false;
  // A library built with -fno-plt has its calls in the second table.
  for (const auto& [table, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
    for (const Elf64_Rela& entry :
         std::span(object->at<Elf64_Rela>(dynamic[table]), dynamic[size] / sizeof(Elf64_Rela))) {
      std::string_view name = names + symbols[ELF64_R_SYM(entry.r_info)].st_name;
      if (name.starts_with(wheel::kSymbolPrefix)) name.remove_prefix(wheel::kSymbolPrefix.size());
      if (name != function) continue;
      writeSlot(*object, object->base + entry.r_offset, replacement);
      found = true;
    }
  }
  return found;
}

}  // namespace nccl_ucx
