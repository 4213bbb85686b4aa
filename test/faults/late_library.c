// Loaded after the plugin, so that its destructor runs after the plugin's and UCX's.
void (*lastWords)(void);

__attribute__((destructor)) static void onExit(void) {
  lastWords();
}
