#include "loaded_nccl.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <span>
#include <string>

#include "fatal.h"

namespace nccl_ucx::test {
namespace {

void* versionFunction() {
  void* library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_GLOBAL);
  if (!library) fatal("%s", dlerror());
  return dlsym(library, "ncclGetVersion");
}

// Stays mapped, since the symbols' names point into it.
const char* mapFile(const char* path) {
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  void* file = mmap(nullptr, lseek(descriptor, 0, SEEK_END), PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (file == MAP_FAILED) fatal("cannot map %s", path);
  close(descriptor);
  return static_cast<const char*>(file);
}

template <class Entry>
std::span<const Entry> entriesAt(const char* start, size_t count) {
  return {reinterpret_cast<const Entry*>(start), count};
}

bool isWanted(std::string_view name) {
  return name.starts_with("nccl") || name.starts_with("cuda") ||
         (name.starts_with("_Z2") && name.substr(4).starts_with("ncclVerifiable"));
}

Symbols readSymbols(const char* path, uintptr_t base) {
  Symbols symbols;
  const char* file = mapFile(path);
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(file);
  const auto sections = entriesAt<Elf64_Shdr>(file + header->e_shoff, header->e_shnum);
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_SYMTAB) continue;
    const char* names = file + sections[section.sh_link].sh_offset;
    for (const auto& entry :
         entriesAt<Elf64_Sym>(file + section.sh_offset, section.sh_size / sizeof(Elf64_Sym))) {
      const std::string_view name = names + entry.st_name;
      if (entry.st_shndx == SHN_UNDEF || !isWanted(name)) continue;
      char* address = reinterpret_cast<char*>(base + entry.st_value);
      symbols[name] = {address, entry.st_size, ELF64_ST_TYPE(entry.st_info) == STT_FUNC};
    }
  }
  return symbols;
}

Symbols readNcclSymbols() {
  Dl_info library;
  dladdr(versionFunction(), &library);
  Symbols symbols = readSymbols(library.dli_fname, reinterpret_cast<uintptr_t>(library.dli_fbase));
  if (symbols.empty()) fatal("%s is stripped, so its CUDA calls cannot be found", library.dli_fname);
  return symbols;
}

std::string instruction(const char* opcode, const void* operand) {
  return std::string(opcode).append(reinterpret_cast<const char*>(&operand), sizeof operand);
}

}  // namespace

int ncclVersion() {
  int version = 0;
  reinterpret_cast<int (*)(int*)>(versionFunction())(&version);
  return version;
}

const Symbols& ncclSymbols() {
  static const Symbols* symbols = new Symbols(readNcclSymbols());  // NCCL's threads may outlive main
  return *symbols;
}

const Symbols& programSymbols() {
  const auto* program = static_cast<const link_map*>(dlopen(nullptr, RTLD_NOW));
  static const Symbols* symbols = new Symbols(readSymbols("/proc/self/exe", program->l_addr));
  return *symbols;
}

const Symbol& ncclSymbol(const char* name) {
  const auto found = ncclSymbols().find(name);
  if (found == ncclSymbols().end()) fatal("NCCL %d has no symbol %s", ncclVersion(), name);
  return found->second;
}

void redirect(const Symbol& function, const void* target, const void* firstArgument) {
  constexpr const char* kLoadRdi = "\x48\xbf";
  constexpr const char* kLoadRax = "\x48\xb8";
  constexpr const char* kJumpToRax = "\xff\xe0";
  std::string code = firstArgument ? instruction(kLoadRdi, firstArgument) : "";
  code += instruction(kLoadRax, target) + kJumpToRax;
  if (function.size < code.size()) return;  // only NCCL's own placeholders, which always fail, are so short

  char* page = function.address - reinterpret_cast<uintptr_t>(function.address) % getpagesize();
  const size_t length = function.address + code.size() - page;
  if (mprotect(page, length, PROT_READ | PROT_WRITE) != 0) fatal("cannot make libnccl's code writable");
  code.copy(function.address, code.size());
  if (mprotect(page, length, PROT_READ | PROT_EXEC) != 0) fatal("cannot make libnccl's code executable");
}

}  // namespace nccl_ucx::test
