/* Loads a plugin into a process that has no C++ runtime of its own. */
#include <dlfcn.h>
#include <stdio.h>

typedef void (*Logger)(int level, unsigned long flags, const char* file, int line, const char* format, ...);

/* How ncclNet_v6_t begins. */
struct Table {
  const char* name;
  int (*init)(Logger logger);
  int (*devices)(int* count);
};

static void discard(int level, unsigned long flags, const char* file, int line, const char* format, ...) {
  (void)level, (void)flags, (void)file, (void)line, (void)format;
}

int main(int argc, char** argv) {
  void* library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  const struct Table* table = library ? dlsym(library, "ncclNetPlugin_v6") : NULL;
  if (!table) {
    puts(argc == 2 ? dlerror() : "usage: plain_c_host PLUGIN");
    return 1;
  }
  const int result = table->init(discard);
  int count = 0;
  if (result == 0) table->devices(&count);
  printf("%s: init gave %d%s\n", table->name, result, count > 0 ? ", and there are devices" : "");
  return dlclose(library);
}
